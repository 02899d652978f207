#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/tokenizer/regex.h"

namespace lacuna {

/// The `pre_tokenizer` of tokenizer.json: Split, Digits, ByteLevel and Metaspace.
class PreTokenizer {
 public:
  using Emit = std::function<void(std::string_view word)>;

  explicit PreTokenizer(const JsonField& stage);

  /// `is_start` is false for text that follows an added token.
  void split(std::string_view text, bool is_start, const Emit& emit) const {
    run(0, text, is_start, emit);
  }

 private:
  enum class Prefix { never, first, always };
  /// What becomes of a match, in the order of their names.
  enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

  /// Each kind of step is some of: respell spaces, add a prefix, split, spell bytes.
  struct Step {
    std::string space = " ";
    Prefix prefix = Prefix::never;
    std::optional<Regex> pattern = std::nullopt;
    Behavior behavior = Behavior::isolated;
    bool inverts = false;
    bool spells_bytes = false;
  };

  static Step read_step(const JsonField& json);
  static Step read_metaspace(const JsonField& json);
  static std::vector<Regex::Match> find_words(const Step& step, std::string_view text);
  void run(size_t step_index, std::string_view text, bool is_start, const Emit& emit) const;

  std::vector<Step> steps_;
};

}  // namespace lacuna
