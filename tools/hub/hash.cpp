#include "tools/hub/hash.h"

#include <openssl/evp.h>

#include <array>
#include <memory>

#include "formats/base/error.h"
#include "formats/base/mapped_file.h"

namespace lacuna {

bool differs_from_hash(const std::filesystem::path& file, std::string_view hash) {
  const MappedFile mapped(file);
  mapped.expect_full_read();
  const Bytes bytes = mapped.bytes();
  const bool is_git_blob = hash.size() == 40;
  const std::string prefix = is_git_blob ? concat("blob ", bytes.size(), '\0') : "";

  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::array<uint8_t, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (!state || EVP_DigestInit(state.get(), is_git_blob ? EVP_sha1() : EVP_sha256()) != 1 ||
      EVP_DigestUpdate(state.get(), prefix.data(), prefix.size()) != 1 ||
      EVP_DigestUpdate(state.get(), bytes.data(), bytes.size()) != 1 ||
      EVP_DigestFinal(state.get(), digest.data(), &size) != 1) {
    fail(ErrorKind::io, "libcrypto cannot hash ", file.string());
  }
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const size_t byte : std::span(digest).first(size)) {
    text += {kDigits[byte / 16], kDigits[byte % 16]};
  }
  return text != hash;
}

}  // namespace lacuna
