#include "engine/text/text_codec.h"

#include <algorithm>

#include "formats/base/file_kind.h"

namespace lacuna {
namespace {

/// The contents of a sample's messages: digits, which a template's filters leave as they are.
constexpr std::string_view kSampleAnswer = "73915048";
constexpr std::string_view kSampleQuestion = "26480157";

Tokenizer read_tokenizer(const TextFiles& files) {
  if (files.tokenizer.empty()) {
    if (!files.why_no_tokenizer.empty()) fail(ErrorKind::unsupported, files.why_no_tokenizer);
    fail(ErrorKind::io,
         "it has no tokenizer: put the model's tokenizer.json beside it, or pass `tokenizer_path`");
  }
  return about(files.tokenizer_origin, [&] {
    refuse_foreign_file(as_bytes(files.tokenizer), "a tokenizer.json");
    Json json = Json::parse(files.tokenizer);
    files.added_tokens.add_to(json);
    return Tokenizer(JsonField(json));
  });
}

ChatTemplate read_template(const TextFiles& files) {
  if (files.chat_template.empty()) {
    fail(ErrorKind::unsupported,
         "the model has no chat template, so it can only continue a text; if it is a chat model, "
         "pass `tokenizer_path` with the folder that has its tokenizer_config.json");
  }
  return {files.chat_template, files.named_tokens};
}

}  // namespace

TextCodec::TextCodec(const TextFiles& files)
    : tokenizer_(read_tokenizer(files)),
      sampling_defaults_(read_sampling_defaults(JsonField(files.generation_config))) {
  try {
    chat_template_.emplace(read_template(files));
    tool_support_ = find_tool_support(files.chat_template, *chat_template_);
    thinking_format_ = find_thinking_format(files.chat_template);
  } catch (const Error&) {
    why_no_template_ = std::current_exception();
  }
  // A template spells its markers out, names them, or builds them from a role.
  std::string markers = chat_template_ ? files.chat_template : "";
  for (const auto& [name, spelling] : files.named_tokens) markers += ' ' + spelling;
  markers += sample_chat({"user", "assistant"}) + sample_chat({"system", "user"}) +
             sample_chat({"system", "user", "assistant"}) +
             sample_chat({"user", "assistant", "tool"});
  if (const ToolFormat& calls = *tool_support_.format; !calls.sign.empty()) {
    markers += concat(calls.openers[0], calls.after_call, calls.closing);
  }
  tokenizer_.make_controls(markers);

  const auto eos = files.named_tokens.find("eos_token");
  stop_tokens_ =
      decide_stop_tokens(files.stop_tokens, tokenizer_,
                         eos == files.named_tokens.end() ? "" : eos->second, find_turn_end());
}

/// Empty if the template refuses these roles.
std::string TextCodec::sample_chat(std::initializer_list<const char*> roles) const {
  constexpr uint64_t kSampleSteps = 100'000;
  if (!chat_template_) return "";
  std::vector<ChatMessage> messages;
  for (const std::string role : roles) {
    messages.push_back({role, std::string(role == "assistant" ? kSampleAnswer : kSampleQuestion)});
  }
  try {
    return chat_template_->render(messages, {ChatEnding::closed, {}, kSampleSteps}).text();
  } catch (const Error&) {
    return "";
  }
}

/// The first control token after an answer. Some templates have one only where a next turn begins.
Token TextCodec::find_turn_end() const {
  for (const std::string& chat :
       {sample_chat({"user", "assistant"}), sample_chat({"user", "assistant", "user"}),
        sample_chat({"system", "user", "assistant"}),
        sample_chat({"system", "user", "assistant", "user"})}) {
    const size_t start = chat.rfind(kSampleAnswer);
    if (start == std::string::npos) continue;
    const size_t end = start + kSampleAnswer.size();
    const MarkedText rest(chat.substr(end, chat.find(kSampleQuestion, end) - end));
    for (const Token token : tokenizer_.encode_bare(rest)) {
      if (!tokenizer_.control_spelling(token).empty()) return token;
    }
  }
  return kNoToken;
}

bool TextCodec::is_stop_token(Token token) const {
  return std::ranges::find(stop_tokens_, token) != stop_tokens_.end();
}

const ChatTemplate& TextCodec::chat_template() const {
  if (!chat_template_) std::rethrow_exception(why_no_template_);
  return *chat_template_;
}

std::vector<Token> TextCodec::encode_chat(std::span<const ChatMessage> messages,
                                          const RenderOptions& options, size_t context) const {
  expect_room(messages, context);
  return tokenizer_.encode_bare(chat_template().render(messages, options), context);
}

MarkedText TextCodec::render(const ChatRequest& request, size_t context) const {
  expect_room(request.messages, context);
  return render_request(request, chat_template(), tool_support_);
}

void TextCodec::expect_room(std::span<const ChatMessage> messages, size_t context) const {
  size_t bytes = 0;
  for (const ChatMessage& message : messages) bytes += message.content.size();
  tokenizer_.expect_room(bytes, context);
}

}  // namespace lacuna
