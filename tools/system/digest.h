// By Windows itself in tools/system/windows.cpp, and elsewhere by libcrypto in digest.cpp.
#pragma once

#include <vector>

#include "formats/base/bytes.h"

namespace lacuna {

enum class DigestKind { sha1, sha256 };

/// Of the parts, one after the other. Empty for a failure.
std::vector<uint8_t> digest_of(DigestKind kind, std::initializer_list<Bytes> parts);

}  // namespace lacuna
