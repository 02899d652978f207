#pragma once

#include <memory>
#include <mutex>

#include "engine/text/text_files.h"
#include "engine/text/tokenizer.h"

namespace lacuna {

/// How a model reads and writes: its tokenizer, chat template and stop tokens.
class TextCodec {
 public:
  /// Throws if there is no tokenizer.
  explicit TextCodec(const TextFiles& files);

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] bool is_stop_token(Token token) const;
  /// Parsed at its first use, so that a template that Lacuna lacks spoils only chat.
  [[nodiscard]] const ChatTemplate& chat_template() const;
  /// The template decides on BOS, as in transformers.
  [[nodiscard]] std::vector<Token> encode_chat(std::span<const ChatMessage> messages,
                                               bool asks_for_answer) const;

 private:
  Tokenizer tokenizer_;
  TextSettings settings_;
  std::vector<Token> stop_tokens_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const ChatTemplate> chat_template_;
};

}  // namespace lacuna
