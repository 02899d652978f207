#pragma once

#include <optional>
#include <span>
#include <string>

#include "engine/chat/jinja/interpreter.h"
#include "engine/tokenizer/tokenizer_config.h"

namespace lacuna {

struct ChatMessage {
  std::string role;  ///< system, user, assistant or tool.
  std::string content;
  Json fields = {};  ///< Others for the template, such as tool_calls. They count as a user's text.
  std::optional<MarkedText> marked = std::nullopt;  ///< Replaces `content`, and may have markers.

  [[nodiscard]] MarkedText text() const;
};

/// All its strings are marked as a user's.
jinja::Value users_value(const Json& json);

enum class ChatEnding {
  new_answer,  ///< The assistant's turn is opened.
  closed,      ///< Nothing follows the last message's own end.
  continued    ///< The text stops within the last message.
};

struct RenderOptions {
  ChatEnding ending = ChatEnding::new_answer;
  Json::Object variables = {};  ///< For the template. Their strings count as a user's.
  uint64_t max_steps = jinja::kMaxSteps;
};

/// Renders conversations as transformers' `apply_chat_template` does.
class ChatTemplate {
 public:
  ChatTemplate(std::string_view source, const NamedTokens& tokens);

  /// The messages' contents are marked as a user's.
  [[nodiscard]] MarkedText render(std::span<const ChatMessage> messages,
                                  const RenderOptions& options = {}) const;

 private:
  jinja::Node body_;
  jinja::Value::Names constants_;
};

}  // namespace lacuna
