#include "formats/chat_fields.h"

namespace lacuna {
namespace {

std::optional<JsonField> read_response_format(const JsonField& format) {
  static const Json any_object = Json::Object{{"type", "object"}};
  if (!format.present() || format["type"].string() == "text") return std::nullopt;
  // llama.cpp's clients put the schema beside the type.
  const JsonField schema = format["json_schema"]["schema"].or_else(format["schema"]);
  if (format["type"].string() == "json_schema") return schema;
  if (format["type"].string() != "json_object") {
    format["type"].reject("text, json_object or json_schema");
  }
  return schema.present() ? schema : JsonField(any_object, format.path());
}

}  // namespace

bool asks_for_nothing(const JsonField& field) {
  if (field.is<bool>()) return !field.boolean(false);
  if (field.is<Json::Array>()) return field.array().empty();
  if (field.is<Json::Object>()) return field.object().empty();
  return !field.present() || (field.is<std::string>() && field.string().empty());
}

std::string read_role(const JsonField& message) {
  const std::string& role = message["role"].string();
  if (role != "system" && role != "developer" && role != "user" && role != "assistant" &&
      role != "tool") {
    message["role"].reject("system, developer, user, assistant or tool");
  }
  return role == "developer" ? "system" : role;
}

std::string read_content(const JsonField& message) {
  constexpr size_t kMaxParts = 4096;
  const JsonField content = message["content"];
  if (!content.is<Json::Array>()) {
    return read_role(message) == "assistant" ? content.string("") : content.string();
  }
  std::string text;
  for (const JsonField& part : content.items(kMaxParts)) {
    if (part["type"].string() != "text") part["type"].reject("\"text\"");
    text += part["text"].string();
  }
  return text;
}

std::optional<AnswerConstraint> read_answer_constraint(const JsonField& request) {
  std::optional<AnswerConstraint> found;
  if (const auto schema = read_response_format(request["response_format"]))
    found = {false, *schema};
  for (const bool is_grammar : {false, true}) {
    const JsonField field = request[is_grammar ? "grammar" : "json_schema"];
    // An empty schema still asks for JSON.
    if (asks_for_nothing(field) && (is_grammar || !field.is<Json::Object>())) continue;
    if (found) field.reject("only one of response_format, json_schema and grammar");
    found = {is_grammar, field};
  }
  return found;
}

}  // namespace lacuna
