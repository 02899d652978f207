#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "formats/base/json_field.h"

struct pcre2_real_code_8;

namespace lacuna {

/// A pattern of tokenizer.json. Safe to share between threads.
class Regex {
 public:
  struct Match {
    size_t begin;
    size_t end;
  };

  explicit Regex(std::string_view pattern);
  static Regex literal(std::string_view text);
  /// From {"Regex": ...} or {"String": ...}.
  static Regex read(const JsonField& field);

  /// The matches in valid UTF-8 that are not empty, from left to right.
  [[nodiscard]] std::vector<Match> find_all(std::string_view text) const;
  [[nodiscard]] std::string replace_all(std::string_view text, std::string_view replacement) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace lacuna
