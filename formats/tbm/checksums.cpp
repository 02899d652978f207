#include "formats/tbm/checksums.h"

#include <charconv>

#include "formats/archive.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr size_t kDigits = 16;

std::string last_member(std::string_view before) {
  return concat(",\"", kIndexChecksumKey, "\":\"", checksum_text(as_bytes(before)), "\"}");
}

}  // namespace

std::string checksum_text(Bytes bytes) { return checksum_text(checksum_of(bytes)); }

std::string checksum_text(uint64_t checksum) {
  std::string digits(kDigits, '0');
  for (size_t i = digits.size(); i-- > 0; checksum >>= 4) {
    digits[i] = "0123456789abcdef"[checksum & 0xF];
  }
  return digits;
}

std::optional<uint64_t> read_checksum(const JsonField& field) {
  if (!field.present()) return std::nullopt;
  const std::string& digits = field.string();
  uint64_t checksum = 0;
  const char* end = digits.data() + digits.size();
  if (digits.size() != kDigits || std::from_chars(digits.data(), end, checksum, 16).ptr != end) {
    field.reject("16 hexadecimal digits");
  }
  return checksum;
}

std::string with_own_checksum(std::string_view index) {
  index.remove_suffix(1);
  return concat(index, last_member(index));
}

bool has_right_checksum(std::string_view index) {
  const size_t size = last_member("").size();
  return index.size() > size && index.ends_with(last_member(index.substr(0, index.size() - size)));
}

}  // namespace lacuna
