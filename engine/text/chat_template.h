#pragma once

#include <span>
#include <string>

#include "engine/text/jinja/syntax.h"

namespace lacuna {

struct ChatMessage {
  std::string role;  ///< system, user, assistant or tool.
  std::string content;
};

/// What a model's files say about text, beside its tokenizer.json.
struct TextSettings {
  std::string chat_template;
  std::string bos_token;
  std::string eos_token;
};

/// Renders conversations as transformers' `apply_chat_template` does.
class ChatTemplate {
 public:
  explicit ChatTemplate(const TextSettings& settings);

  /// The messages' contents are marked as a user's. `asks_for_answer` opens the assistant's turn.
  [[nodiscard]] MarkedText render(std::span<const ChatMessage> messages,
                                  bool asks_for_answer) const;

 private:
  jinja::Node body_;
  jinja::Value::Dict constants_;
};

}  // namespace lacuna
