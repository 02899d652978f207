#include "engine/text/text_codec.h"

#include <algorithm>

#include "formats/base/file_kind.h"

namespace lacuna {
namespace {

Tokenizer read_tokenizer(const TextFiles& files) {
  if (files.tokenizer.empty()) {
    fail(ErrorKind::io,
         "it has no tokenizer: put the model's tokenizer.json beside it, or pass `tokenizer_path`");
  }
  return about(files.tokenizer_origin, [&] {
    refuse_foreign_file(as_bytes(files.tokenizer), "a tokenizer.json");
    const Json json = Json::parse(files.tokenizer);
    return Tokenizer(JsonField(json));
  });
}

}  // namespace

TextCodec::TextCodec(const TextFiles& files)
    : tokenizer_(read_tokenizer(files)),
      settings_(files.settings),
      stop_tokens_(files.stop_tokens) {
  const auto add_stop_token = [this](std::string_view spelling) {
    const Token token = tokenizer_.find(spelling);
    if (token != kNoToken) stop_tokens_.push_back(token);
  };
  add_stop_token(settings_.eos_token);
  if (!stop_tokens_.empty()) return;
  // A version-1 file often comes with nothing but its tokenizer.json.
  for (const char* usual :
       {"</s>", "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>"}) {
    if (tokenizer_.bytes_of(tokenizer_.find(usual)).empty()) add_stop_token(usual);
  }
}

bool TextCodec::is_stop_token(Token token) const {
  return std::ranges::find(stop_tokens_, token) != stop_tokens_.end();
}

const ChatTemplate& TextCodec::chat_template() const {
  if (settings_.chat_template.empty()) {
    fail(ErrorKind::unsupported,
         "the model has no chat template, so it can only continue a text; if it is a chat model, "
         "pass `tokenizer_path` with the folder that has its tokenizer_config.json");
  }
  const std::lock_guard lock(mutex_);
  if (!chat_template_) chat_template_ = std::make_unique<const ChatTemplate>(settings_);
  return *chat_template_;
}

std::vector<Token> TextCodec::encode_chat(std::span<const ChatMessage> messages,
                                          bool asks_for_answer) const {
  return tokenizer_.encode_bare(chat_template().render(messages, asks_for_answer));
}

}  // namespace lacuna
