#include "engine/chat/text_codec.h"

#include <algorithm>

#include "engine/chat/named_templates.h"
#include "engine/chat/schema_prompt.h"
#include "engine/chat/whole_chat.h"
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

std::string read_template(const TextFiles& files, const Tokenizer& tokenizer) {
  if (files.chat_template.empty()) {
    fail(ErrorKind::unsupported,
         "the model has no chat template, so it can only continue a text; if it is a chat model, "
         "pass `tokenizer_path` with the folder that has its tokenizer_config.json");
  }
  const bool adds_bos = !tokenizer.encode("", {}).empty();
  std::optional<std::string> source =
      template_source(files.chat_template, adds_bos ? "{{ bos_token }}" : "");
  if (source) return std::move(*source);
  fail(ErrorKind::unsupported, "the chat template is only ", quote(files.chat_template),
       ", which names no format that Lacuna knows; pass `tokenizer_path` with the folder that has "
       "the model's own template");
}

}  // namespace

TextCodec::TextCodec(const TextFiles& files)
    : tokenizer_(read_tokenizer(files)),
      sampling_defaults_(read_sampling_defaults(JsonField(files.generation_config))) {
  // A template spells its markers out, names them, or builds them from a role.
  std::string markers = read_templates(files);
  thinking_format_ = find_thinking_format(markers);
  for (const auto& [name, spelling] : files.named_tokens) markers += ' ' + spelling;
  markers += sample_chat({"user", "assistant"}) + sample_chat({"system", "user"}) +
             sample_chat({"system", "user", "assistant"}) +
             sample_chat({"user", "assistant", "tool"});
  if (chat_ && !tool_format().sign.empty()) {
    markers += concat(tool_format().opener, tool_format().closing);
  }
  if (can_infill()) {
    markers += concat(infill_format_->prefix, infill_format_->suffix, infill_format_->middle);
  }
  tokenizer_.make_controls(markers);

  const auto eos = files.named_tokens.find("eos_token");
  stop_tokens_ =
      decide_stop_tokens(files.stop_tokens, tokenizer_,
                         eos == files.named_tokens.end() ? "" : eos->second, find_turn_end());
  turn_openers_ = find_turn_openers();
}

std::string TextCodec::read_templates(const TextFiles& files) {
  std::string sources;
  try {
    const std::string source = read_template(files, tokenizer_);
    chat_.emplace(source, files.named_tokens);
    sources = source;
    // If this one cannot be read, the tools are described to the first.
    if (!files.tool_template.empty()) tool_chat_.emplace(files.tool_template, files.named_tokens);
    sources += files.tool_template;
  } catch (const Error&) {
    why_no_template_ = std::current_exception();
  }
  return sources;
}

/// Empty if the template refuses these roles.
std::string TextCodec::sample_chat(std::initializer_list<const char*> roles) const {
  constexpr uint64_t kSampleSteps = 100'000;
  if (!chat_) return "";
  std::vector<ChatMessage> messages;
  for (const std::string role : roles) {
    messages.push_back({role, std::string(role == "assistant" ? kSampleAnswer : kSampleQuestion)});
  }
  try {
    return chat_->renderer.render(messages, {ChatEnding::closed, {}, kSampleSteps}).text();
  } catch (const Error&) {
    return "";
  }
}

std::vector<Token> TextCodec::controls_in(std::string text) const {
  std::vector<Token> tokens = tokenizer_.encode_bare(MarkedText(std::move(text)));
  std::erase_if(tokens, [this](Token token) { return tokenizer_.control_spelling(token).empty(); });
  return tokens;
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
    const std::vector<Token> controls =
        controls_in(chat.substr(end, chat.find(kSampleQuestion, end) - end));
    if (!controls.empty()) return controls.front();
  }
  return kNoToken;
}

/// Between two messages, the first control token that neither ends a turn nor marks thinking.
std::vector<Token> TextCodec::find_turn_openers() const {
  const std::string thinking =
      thinking_format_ == nullptr ? "" : concat(thinking_format_->open, thinking_format_->close);
  std::vector<Token> openers;
  for (const std::string& chat : {sample_chat({"user", "assistant", "user"}),
                                  sample_chat({"system", "user", "assistant", "user"})}) {
    const auto next_message = [&chat](size_t from) {
      return std::min(chat.find(kSampleQuestion, from), chat.find(kSampleAnswer, from));
    };
    for (size_t start = 0, end = 0; (end = next_message(start)) != std::string::npos;
         start = end + kSampleAnswer.size()) {
      for (const Token token : controls_in(chat.substr(start, end - start))) {
        const bool is_thinking =
            thinking.find(tokenizer_.control_spelling(token)) != std::string::npos;
        if (is_thinking || is_stop_token(token)) continue;
        if (std::ranges::count(openers, token) == 0) openers.push_back(token);
        break;
      }
    }
  }
  return openers;
}

bool TextCodec::is_stop_token(Token token) const {
  return std::ranges::find(stop_tokens_, token) != stop_tokens_.end();
}

size_t TextCodec::whole_messages(Tokens chat) const {
  for (size_t count = chat.size(); count != 0; --count) {
    if (is_stop_token(chat[count - 1])) return count;
    if (std::ranges::count(turn_openers_, chat[count - 1]) != 0) return count - 1;
  }
  return 0;
}

const TextCodec::Chat& TextCodec::chat() const {
  if (!chat_) std::rethrow_exception(why_no_template_);
  return *chat_;
}

const ChatTemplate& TextCodec::chat_template() const { return chat().renderer; }

std::vector<Token> TextCodec::encode_chat(std::span<const ChatMessage> messages,
                                          const RenderOptions& options, size_t context) const {
  expect_room(messages, context);
  return tokenizer_.encode_bare(render_whole_chat(chat_template(), messages, options), context);
}

ChatPrompt TextCodec::encode_request(const ChatRequest& request, size_t context) const {
  expect_room(request.messages, context);
  const Chat& chosen = request.shown_tools.empty() ? chat() : tool_chat();
  const auto encode = [&](const ChatRequest& shown, size_t limit) {
    ChatPrompt prompt{render_request(shown, chosen.renderer, chosen.tools), {}};
    prompt.tokens = tokenizer_.encode_bare(prompt.text, limit);
    return prompt;
  };
  ChatPrompt plain = encode(request, context);
  const std::optional<ChatRequest> with_schema = show_schema(request);
  if (!with_schema) return plain;
  try {
    // The answer keeps at least half of the room.
    return encode(*with_schema, context == 0 ? 0 : (plain.tokens.size() + context) / 2);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::context_full) throw;
    return plain;
  }
}

/// Only the template knows where it puts them, so they are rendered again before a sample question.
size_t TextCodec::system_tokens(const ChatRequest& request, Tokens prompt) const try {
  const auto is_system = [](const ChatMessage& message) { return message.role == "system"; };
  ChatRequest opening{
      {request.messages.begin(), std::ranges::find_if_not(request.messages, is_system)},
      {.variables = request.render.variables},
      request.shown_tools,
      request.answer};
  if (opening.messages.empty() && opening.shown_tools.empty()) return 0;
  opening.messages.push_back({"user", std::string(kSampleQuestion)});
  const Chat& chosen = request.shown_tools.empty() ? chat() : tool_chat();
  const MarkedText text = render_request(opening, chosen.renderer, chosen.tools);
  const size_t question = text.text().rfind(kSampleQuestion);
  if (question == std::string::npos) return 0;
  std::vector<Token> tokens = tokenizer_.encode_bare(text.part(0, question));
  if (!tokens.empty()) tokens.pop_back();  // It may merge with the user's first word.
  const auto common =
      static_cast<size_t>(std::ranges::mismatch(tokens, prompt).in2 - prompt.begin());
  constexpr size_t kLongestOpening = 16;
  const size_t messages = whole_messages(prompt.first(common));
  return common - messages <= kLongestOpening ? messages : common;
} catch (const Error&) {  // The request itself has been rendered, so it is not at fault.
  return 0;
}

ChatPrompt TextCodec::encode_follow_up(std::string message) const {
  std::vector<ChatMessage> messages{{"user", std::string(kSampleQuestion)},
                                    {"assistant", std::string(kSampleAnswer)},
                                    {"user", std::move(message)}};
  const bool needs_system = sample_chat({"user", "assistant", "user"}).empty();
  if (needs_system) messages.insert(messages.begin(), {"system", std::string(kSampleQuestion)});
  MarkedText whole;
  try {
    whole = chat_template().render(messages, {.variables = {{"enable_thinking", false}}});
  } catch (const Error&) {  // The request itself has been rendered, so it is not at fault.
    whole = MarkedText(concat("\n\n", messages.back().content, "\n\n"));
  }
  const size_t answer = whole.text().rfind(kSampleAnswer);
  const MarkedText text =
      whole.part(answer == std::string::npos ? 0 : answer + kSampleAnswer.size());
  return {text, tokenizer_.encode_bare(text)};
}

std::vector<Token> TextCodec::encode_infill(std::string_view prefix, std::string_view suffix,
                                            size_t context) const {
  if (!can_infill()) {
    fail(ErrorKind::unsupported,
         "the model cannot fill in the middle, since it has no tokens such as <|fim_prefix|>");
  }
  return lacuna::encode_infill(*infill_format_, tokenizer_, prefix, suffix, context);
}

std::vector<Token> TextCodec::endings_after(Token last) const {
  if (!can_infill() || last != tokenizer_.find(infill_format_->middle)) return {};
  return infill_endings(*infill_format_, tokenizer_);
}

void TextCodec::expect_room(std::span<const ChatMessage> messages, size_t context) const {
  size_t bytes = 0;
  for (const ChatMessage& message : messages) bytes += message.content.size();
  tokenizer_.expect_room(bytes, context);
}

}  // namespace lacuna
