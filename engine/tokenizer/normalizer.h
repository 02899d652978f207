#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/tokenizer/marked_text.h"
#include "engine/tokenizer/regex.h"

namespace lacuna {

/// The `normalizer` of tokenizer.json: Unicode forms, Prepend and Replace.
class Normalizer {
 public:
  explicit Normalizer(const JsonField& stage);

  [[nodiscard]] std::string apply(std::string_view text) const { return run(text, true); }
  /// The same text, with each mark carried to where its bytes went.
  [[nodiscard]] MarkedText apply(const MarkedText& text) const;

 private:
  struct Step {
    int unicode_form = 0;                         ///< utf8proc's options, or 0.
    std::optional<Regex> pattern = std::nullopt;  ///< With neither, `text` is prepended.
    std::string text = {};
  };

  [[nodiscard]] std::string run(std::string_view text, bool is_start) const;

  std::vector<Step> steps_;
};

}  // namespace lacuna
