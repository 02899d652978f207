#include "tools/hub/hash.h"

#include "formats/base/error.h"
#include "formats/base/mapped_file.h"
#include "tools/system/digest.h"

namespace lacuna {

bool differs_from_hash(const std::filesystem::path& file, std::string_view hash) {
  const MappedFile mapped(file);
  mapped.expect_full_read();
  const Bytes bytes = mapped.bytes();
  const bool is_git_blob = hash.size() == 40;
  const std::string prefix = is_git_blob ? concat("blob ", bytes.size(), '\0') : "";

  const std::vector<uint8_t> digest =
      digest_of(is_git_blob ? DigestKind::sha1 : DigestKind::sha256, {as_bytes(prefix), bytes});
  if (digest.empty()) fail(ErrorKind::io, "cannot hash ", file.string());
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const size_t byte : digest) {
    text += {kDigits[byte / 16], kDigits[byte % 16]};
  }
  return text != hash;
}

}  // namespace lacuna
