#include "tools/hub/hash.h"

#include "formats/base/error.h"
#include "formats/base/mapped_file.h"
#include "tools/system/digest.h"

namespace lacuna {
namespace {

std::string hex_digest(DigestKind kind, std::initializer_list<Bytes> parts) {
  const std::vector<uint8_t> digest = digest_of(kind, parts);
  if (digest.empty()) fail(ErrorKind::io, "the system cannot compute a hash");
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const size_t byte : digest) {
    text += {kDigits[byte / 16], kDigits[byte % 16]};
  }
  return text;
}

}  // namespace

bool differs_from_hash(const std::filesystem::path& file, std::string_view hash) {
  const MappedFile mapped(file);
  mapped.expect_full_read();
  const Bytes bytes = mapped.bytes();
  const bool is_git_blob = hash.size() == 40;
  const std::string prefix = is_git_blob ? concat("blob ", bytes.size(), '\0') : "";
  return hash !=
         hex_digest(is_git_blob ? DigestKind::sha1 : DigestKind::sha256, {as_bytes(prefix), bytes});
}

std::string content_id(std::string_view text) {
  return hex_digest(DigestKind::sha256, {as_bytes(text)});
}

}  // namespace lacuna
