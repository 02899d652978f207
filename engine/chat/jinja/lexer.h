#pragma once

#include <string>
#include <vector>

namespace lacuna::jinja {

struct Lexeme {
  enum class Kind { text, symbol, name, string, number, end };

  Kind kind;
  std::string text;  ///< Tags open and close with the symbols {{ }} {% %}.
  size_t line;
};

/// Splits a template as transformers has Jinja do it: with trim_blocks and lstrip_blocks.
std::vector<Lexeme> split_template(std::string_view source);

}  // namespace lacuna::jinja
