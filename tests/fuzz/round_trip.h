#pragma once

#include "engine/tokenizer/tokenizer.h"
#include "formats/base/utf8.h"

namespace lacuna {

/// Whatever the tokenizer, what it decodes is UTF-8.
inline void encode_and_decode(const Tokenizer& tokenizer,
                              std::string_view text = " ab<s> <b>a  é 12\n</s>") {
  for (const bool is_from_user : {false, true}) {
    const std::string decoded = tokenizer.decode(tokenizer.encode(text, {false, is_from_user}));
    if (valid_utf8_prefix(decoded) != decoded.size()) std::abort();
  }
}

}  // namespace lacuna
