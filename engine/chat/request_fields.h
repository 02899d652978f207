// The fields of OpenAI's requests that both the library and the program read.
#pragma once

#include <optional>

#include "formats/base/json_field.h"

namespace lacuna {

/// Clients often spell out such a value: null, false, "", [] or {}.
bool asks_for_nothing(const JsonField& field);

/// "developer" becomes "system".
std::string read_role(const JsonField& message);

/// A text, or a list of text parts.
std::string read_text_parts(const JsonField& content);

/// That of its `content`. Refuses a message that has more, such as images.
std::string read_content(const JsonField& message);

/// What `response_format`, `json_schema`, `grammar` or Ollama's `format` holds an answer to.
struct ConstraintField {
  bool is_grammar;  ///< Otherwise the field is a JSON schema.
  JsonField field;
  bool is_strict = true;  ///< Otherwise, what cannot be enforced is passed over.
};
std::optional<ConstraintField> read_constraint_field(const JsonField& request);

}  // namespace lacuna
