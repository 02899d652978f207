// Filling in the middle (Bavarian et al., 2022), in the order prefix, suffix, middle.
#pragma once

#include "engine/tokenizer/tokenizer.h"

namespace lacuna {

struct InfillFormat {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view middle;
};

/// Null unless the tokenizer has the three markers of one.
const InfillFormat* find_infill_format(const Tokenizer& tokenizer);

/// The tokens with which a model ends a middle, beside its stop tokens.
std::vector<Token> infill_endings(const InfillFormat& format, const Tokenizer& tokenizer);

/// Both texts are a user's. `context` is as for the tokenizer.
std::vector<Token> encode_infill(const InfillFormat& format, const Tokenizer& tokenizer,
                                 std::string_view prefix, std::string_view suffix, size_t context);

}  // namespace lacuna
