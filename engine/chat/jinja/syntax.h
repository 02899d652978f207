#pragma once

#include <string>
#include <vector>

#include "engine/chat/jinja/value.h"

namespace lacuna::jinja {

/// Beside each kind: what its text and its children are.
enum class NodeKind {
  literal,    // value
  variable,   // name
  list,       // items
  mapping,    // key, value, key, value, ...
  item,       // container, key
  slice,      // sequence, start, stop, step
  call,       // name; arguments
  method,     // name; subject, arguments
  filter,     // name; subject, arguments
  test,       // name; subject, arguments
  named,      // an argument's or a parameter's name; its value
  operation,  // symbol; left, right
  negation,   // operand
  choice,     // condition, then, otherwise
  both,       // left, right
  either,     // left, right
  capture,    // a body, whose output is the value

  body,        // statements
  print,       // expression
  branch,      // condition, body, otherwise
  loop,        // target, sequence, condition, body, otherwise
  assignment,  // target, expression
  macro,       // name; parameters, body
  jump,        // "break" or "continue"
};

struct Node {
  NodeKind kind;
  size_t line;
  std::string text = {};
  std::vector<Node> children = {};
  Value value = {};
  size_t height = 1;
};

constexpr size_t kMaxTemplateBytes = size_t{1} << 20;
/// Of expressions and statements together; a chain of operators counts as nested.
constexpr size_t kMaxNesting = 128;

/// Returns a body. Refuses a statement that is not implemented.
Node parse_template(std::string_view source);

}  // namespace lacuna::jinja
