#pragma once

#include <exception>

#include "engine/text/generation_defaults.h"
#include "engine/text/text_files.h"
#include "engine/text/tool_prompt.h"

namespace lacuna {

/// How a model reads and writes: its tokenizer, chat template, stop tokens and default sampling.
class TextCodec {
 public:
  /// Throws if there is no tokenizer.
  explicit TextCodec(const TextFiles& files);

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] bool is_stop_token(Token token) const;
  [[nodiscard]] Tokens stop_tokens() const { return stop_tokens_; }
  [[nodiscard]] const SamplingDefaults& sampling_defaults() const { return sampling_defaults_; }
  /// Throws if there is none. A template that Lacuna cannot read spoils only chat.
  [[nodiscard]] const ChatTemplate& chat_template() const;
  /// The template decides on BOS, as in transformers. `context` is as for the tokenizer.
  [[nodiscard]] std::vector<Token> encode_chat(std::span<const ChatMessage> messages,
                                               const RenderOptions& options = {},
                                               size_t context = 0) const;
  /// Refuses early what is far too long for the context.
  [[nodiscard]] MarkedText render(const ChatRequest& request, size_t context) const;
  [[nodiscard]] const ToolSupport& tool_support() const { return tool_support_; }
  /// Null for a model that does not think.
  [[nodiscard]] const ThinkingFormat* thinking_format() const { return thinking_format_; }

 private:
  void expect_room(std::span<const ChatMessage> messages, size_t context) const;
  [[nodiscard]] std::string sample_chat(std::initializer_list<const char*> roles) const;
  [[nodiscard]] Token find_turn_end() const;

  Tokenizer tokenizer_;
  std::optional<ChatTemplate> chat_template_;
  std::exception_ptr why_no_template_;
  ToolSupport tool_support_;
  const ThinkingFormat* thinking_format_ = nullptr;
  std::vector<Token> stop_tokens_;
  SamplingDefaults sampling_defaults_;
};

}  // namespace lacuna
