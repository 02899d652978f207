// How each family of models marks its tool calls and its thinking.
#pragma once

#include <array>
#include <cstdint>

#include "engine/chat/notation.h"

namespace lacuna {

constexpr uint32_t kShortIdLength = 9;
constexpr uint32_t kMaxToolNameBytes = 128;

/// Calls come in *blocks*: the opener, `before_first`, calls with `separator` between them, and
/// `closing`. The white space here is the usual one, and a model may write any other.
struct ToolFormat {
  std::string_view sign;  ///< What a chat template with this format holds.
  std::string_view opener;
  std::string_view before_first = {};
  /// If set, a call is a JSON object with "name" and this key. Otherwise it is the name,
  /// `after_name`, and the arguments in the notation.
  std::string_view arguments_key = {};
  std::string_view after_name = {};
  Notation notation = {};
  std::string_view separator = {};  ///< Empty if each call has a block of its own.
  std::string_view closing = {};
  std::string_view afterthought = {};  ///< The model may write this in place of a stop token.
  /// One call is the whole answer, and needs no opener. Elsewhere, its JSON is ordinary text.
  bool is_bare = false;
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
