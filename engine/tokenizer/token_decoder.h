#pragma once

#include <string>
#include <vector>

#include "formats/base/json_field.h"

namespace lacuna {

/// The `decoder` of tokenizer.json, as far as it works one token at a time.
class TokenDecoder {
 public:
  explicit TokenDecoder(const JsonField& stage);

  /// The bytes that a token of the vocabulary stands for; perhaps only part of a character.
  [[nodiscard]] std::string decode(std::string spelling) const;
  /// Whether a whole text loses one leading space: the one that encoding put there.
  [[nodiscard]] bool strips_leading_space() const { return strips_leading_space_; }

 private:
  enum class Kind { replace, byte_level, byte_fallback, separate };
  struct Step {
    Kind kind;
    std::string from = {};
    std::string to = {};
  };

  std::vector<Step> steps_;
  bool strips_leading_space_ = false;
};

}  // namespace lacuna
