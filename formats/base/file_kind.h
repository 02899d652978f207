#pragma once

#include "formats/base/bytes.h"

namespace lacuna {

/// Throws if `bytes` are one of the things that people mistake for a model (a Git LFS pointer, a
/// GGUF file, a web page, ...), and says which. `expected` names what was wanted instead.
void refuse_foreign_file(Bytes bytes, std::string_view expected);

}  // namespace lacuna
