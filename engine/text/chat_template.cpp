#include "engine/text/chat_template.h"

#include "engine/text/jinja/interpreter.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

using jinja::Value;

constexpr std::string_view kSubject = "the chat template";

Value message_value(const ChatMessage& message) {
  // Templates build control tokens from the role, so it cannot be just any text.
  const std::string& role = message.role;
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    fail(ErrorKind::invalid_argument, "unknown role ", quote(role),
         "; expected system, user, assistant or tool");
  }
  return Value::Dict{{"role", Value::of(role)},
                     {"content", MarkedText(repair_utf8(message.content), true)}};
}

}  // namespace

ChatTemplate::ChatTemplate(const TextSettings& settings)
    : body_(about(kSubject, [&] { return jinja::parse_template(settings.chat_template); })),
      constants_{{"tools", Value::None{}}, {"documents", Value::None{}}} {
  if (!settings.bos_token.empty()) assign(constants_, "bos_token", Value::of(settings.bos_token));
  if (!settings.eos_token.empty()) assign(constants_, "eos_token", Value::of(settings.eos_token));
}

MarkedText ChatTemplate::render(std::span<const ChatMessage> messages, bool asks_for_answer) const {
  if (messages.empty()) fail(ErrorKind::invalid_argument, "the conversation has no messages");
  Value::List list;
  for (const ChatMessage& message : messages) list.push_back(message_value(message));
  return about(kSubject, [&] {
    Value::Dict variables = constants_;
    assign(variables, "messages", std::move(list));
    assign(variables, "add_generation_prompt", asks_for_answer);
    return jinja::render(body_, std::move(variables));
  });
}

}  // namespace lacuna
