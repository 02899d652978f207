#include "tools/system/digest.h"

#include <openssl/evp.h>

#include <memory>

namespace lacuna {

std::vector<uint8_t> digest_of(DigestKind kind, std::initializer_list<Bytes> parts) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const EVP_MD* algorithm = kind == DigestKind::sha1 ? EVP_sha1() : EVP_sha256();
  if (!state || EVP_DigestInit(state.get(), algorithm) != 1) return {};
  for (const Bytes part : parts) {
    if (EVP_DigestUpdate(state.get(), part.data(), part.size()) != 1) return {};
  }
  std::vector<uint8_t> digest(static_cast<size_t>(EVP_MD_size(algorithm)));
  if (EVP_DigestFinal(state.get(), digest.data(), nullptr) != 1) return {};
  return digest;
}

}  // namespace lacuna
