#pragma once

#include <exception>

#include "engine/chat/generation_defaults.h"
#include "engine/chat/infill.h"
#include "engine/chat/text_files.h"
#include "engine/chat/tool_prompt.h"

namespace lacuna {

struct ChatPrompt {
  MarkedText text;
  std::vector<Token> tokens;
};

/// How a model reads and writes: its tokenizer, chat template, stop tokens and default sampling.
class TextCodec {
 public:
  /// Throws if there is no tokenizer.
  explicit TextCodec(const TextFiles& files);

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] bool is_stop_token(Token token) const;
  [[nodiscard]] Tokens stop_tokens() const { return stop_tokens_; }
  /// The control tokens with which the chat template begins a turn, such as <|im_start|>.
  [[nodiscard]] Tokens turn_openers() const { return turn_openers_; }
  /// How many of a chat's tokens belong to messages that surely end within them.
  [[nodiscard]] size_t whole_messages(Tokens chat) const;
  [[nodiscard]] const SamplingDefaults& sampling_defaults() const { return sampling_defaults_; }
  /// Throws if there is none. A template that Lacuna cannot read spoils only chat.
  [[nodiscard]] const ChatTemplate& chat_template() const;
  /// The template decides on BOS, as in transformers. `context` is as for the tokenizer.
  [[nodiscard]] std::vector<Token> encode_chat(std::span<const ChatMessage> messages,
                                               const RenderOptions& options = {},
                                               size_t context = 0) const;
  /// The same, with the request's tools, and with its schema if the context has room for that.
  [[nodiscard]] ChatPrompt encode_request(const ChatRequest& request, size_t context) const;
  /// How many tokens at the start of a request's prompt come from its system messages, its tools
  /// and the template alone.
  [[nodiscard]] size_t system_tokens(const ChatRequest& request, Tokens prompt) const;
  /// What ends an answer, says `message` as the user, and opens an answer without thinking.
  [[nodiscard]] ChatPrompt encode_follow_up(std::string message) const;
  /// The prompt for what belongs between two texts. Throws for a model without the markers.
  [[nodiscard]] std::vector<Token> encode_infill(std::string_view prefix, std::string_view suffix,
                                                 size_t context) const;
  /// More stop tokens, for a prompt that ends with `last` and so asks for a middle.
  [[nodiscard]] std::vector<Token> endings_after(Token last) const;
  [[nodiscard]] bool can_chat() const { return chat_.has_value(); }
  [[nodiscard]] bool can_infill() const { return infill_format_ != nullptr; }
  [[nodiscard]] const ToolFormat& tool_format() const { return *tool_chat().tools.format; }
  /// Null for a model that does not think.
  [[nodiscard]] const ThinkingFormat* thinking_format() const { return thinking_format_; }

 private:
  struct Chat {
    Chat(std::string_view source, const NamedTokens& tokens)
        : renderer(source, tokens), tools(find_tool_support(source, renderer)) {}

    ChatTemplate renderer;
    ToolSupport tools;
  };

  /// Returns their sources.
  std::string read_templates(const TextFiles& files);
  [[nodiscard]] const Chat& chat() const;
  [[nodiscard]] const Chat& tool_chat() const { return tool_chat_ ? *tool_chat_ : chat(); }
  void expect_room(std::span<const ChatMessage> messages, size_t context) const;
  [[nodiscard]] std::string sample_chat(std::initializer_list<const char*> roles) const;
  [[nodiscard]] std::vector<Token> controls_in(std::string text) const;
  [[nodiscard]] Token find_turn_end() const;
  [[nodiscard]] std::vector<Token> find_turn_openers() const;

  Tokenizer tokenizer_;
  std::optional<Chat> chat_;
  std::optional<Chat> tool_chat_;
  std::exception_ptr why_no_template_;
  const ThinkingFormat* thinking_format_ = nullptr;
  const InfillFormat* infill_format_ = find_infill_format(tokenizer_);
  std::vector<Token> stop_tokens_;
  std::vector<Token> turn_openers_;
  SamplingDefaults sampling_defaults_;
};

}  // namespace lacuna
