#include "engine/chat/chat_template.h"

#include "formats/base/ascii.h"
#include "formats/base/file_kind.h"
#include "formats/base/json_field.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

using jinja::Value;

constexpr std::string_view kSubject = "the chat template";
/// Shows where a message ends in the rendered text. Its space shows whether the template trims.
constexpr std::string_view kEndTag = "LACUNA_END_OF_MESSAGE ";

Value users_text(std::string_view text) { return MarkedText(repair_utf8(text), true); }

Value message_value(const ChatMessage& message, std::string_view tag) {
  const std::string& role = message.role;
  // Templates build control tokens from the role, so it cannot be just any text.
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    fail(ErrorKind::invalid_argument, "unknown role ", quote(role),
         "; expected system, user, assistant or tool");
  }
  MarkedText content = message.text();
  content.append(tag, true);
  Value::Names members{{"role", Value::of(role)}, {"content", std::move(content)}};
  if (const auto* fields = message.fields.get<Json::Object>()) {
    for (const auto& [key, field] : *fields) members.emplace_back(key, users_value(field));
  }
  return Value::mapping_of(members);
}

MarkedText before_end_tag(const MarkedText& rendered) {
  const std::string_view text = rendered.text();
  const size_t tag = text.rfind(trimmed(kEndTag));
  if (tag == std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "it leaves out the last message, so that cannot be continued");
  }
  const bool is_trimmed = !text.substr(tag).starts_with(kEndTag);
  return rendered.part(0,
                       is_trimmed ? text.substr(0, tag).find_last_not_of(kAsciiSpaces) + 1 : tag);
}

jinja::Node parse(std::string_view source) {
  refuse_foreign_file(as_bytes(source), "a Jinja template");
  if (const size_t valid = valid_utf8_prefix(source); valid != source.size()) {
    fail(ErrorKind::malformed, "it is not UTF-8 (see its byte ", valid, "); save it as UTF-8");
  }
  return jinja::parse_template(source);
}

}  // namespace

Value users_value(const Json& json) {
  if (const auto* flag = json.get<bool>()) return *flag;
  if (const auto* integer = json.get<int64_t>()) return *integer;
  if (const auto* text = json.get<std::string>()) return users_text(*text);
  if (const auto* items = json.get<Json::Array>()) {
    Value::List list;
    for (const Json& item : *items) list.push_back(users_value(item));
    return list;
  }
  if (const auto* members = json.get<Json::Object>()) {
    Value::Dict dict;
    std::map<std::string_view, size_t> places;
    for (const auto& [key, member] : *members) {
      const auto [place, is_new] = places.try_emplace(key, dict.size());
      if (is_new) dict.emplace_back(users_text(key), Value());
      dict[place->second].second = users_value(member);
    }
    return dict;
  }
  if (json.get<double>() != nullptr) return JsonField(json).number();
  return json.is_null() ? Value(Value::None{}) : Value(Value::BigInteger{json.dump()});
}

MarkedText ChatMessage::text() const {
  return marked ? *marked : MarkedText(repair_utf8(content), true);
}

ChatTemplate::ChatTemplate(std::string_view source, const NamedTokens& tokens)
    : body_(about(kSubject, [&] { return parse(source); })),
      constants_{{"tools", Value::None{}}, {"documents", Value::None{}}} {
  for (const auto& [name, spelling] : tokens) assign(constants_, name, Value::of(spelling));
}

MarkedText ChatTemplate::render(std::span<const ChatMessage> messages,
                                const RenderOptions& options) const {
  if (messages.empty()) fail(ErrorKind::invalid_argument, "the conversation has no messages");
  const bool continues = options.ending == ChatEnding::continued;
  Value::List list;
  for (const ChatMessage& message : messages) {
    const bool is_tagged = continues && list.size() + 1 == messages.size();
    list.push_back(message_value(message, is_tagged ? kEndTag : ""));
  }
  return about(kSubject, [&] {
    Value::Names variables = constants_;
    assign(variables, "add_generation_prompt", options.ending == ChatEnding::new_answer);
    for (const auto& [name, value] : options.variables) {
      if (name == "messages") fail(ErrorKind::invalid_argument, "no variable can replace messages");
      assign(variables, name, users_value(value));
    }
    assign(variables, "messages", std::move(list));
    MarkedText text = jinja::render(body_, std::move(variables), options.max_steps);
    return continues ? before_end_tag(text) : text;
  });
}

}  // namespace lacuna
