// How each family of models marks its tool calls and its thinking.
#pragma once

#include <array>
#include <cstdint>

#include "engine/text/notation.h"

namespace lacuna {

constexpr uint32_t kShortIdLength = 9;

/// Calls are written as: an opener, `before_first`, a name, `after_name`, the arguments,
/// `after_call`; for each further one `before_next` and the same again; and then `closing`.
struct ToolFormat {
  std::string_view sign;                    ///< What a chat template with this format holds.
  std::array<std::string_view, 3> openers;  ///< The first is the usual one. Others may be empty.
  std::string_view before_first = {};
  std::string_view after_name = {};
  Notation notation = {};
  std::string_view after_call = {};
  std::string_view before_next = {};  ///< Empty if an answer has one call at most.
  std::string_view closing = {};
  std::string_view afterthought = {};  ///< The model may write this in place of a stop token.
  bool opens_only_at_start = false;    ///< Elsewhere, the opener is ordinary text.
  /// A call may end with an id of kShortIdLength, and the template refuses any other length.
  bool has_short_ids = false;
};

/// A model without a format of its own gets the described one, whose `sign` is empty.
const ToolFormat& find_tool_format(std::string_view chat_template);
const ToolFormat& described_tool_format();

/// Whether a tool's name may have this byte. In every format, the byte after a name is another.
bool is_tool_name_byte(char byte);

struct ThinkingFormat {
  std::string_view open;
  std::string_view close;
  std::string_view usual_close;  ///< With the line ends that the model writes around it.
};

/// Null for a model that does not think.
const ThinkingFormat* find_thinking_format(std::string_view chat_template);

}  // namespace lacuna
