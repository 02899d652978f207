#include "engine/chat/request_fields.h"

namespace lacuna {
namespace {

JsonField any_object(const JsonField& place) {
  static const Json schema = Json::Object{{"type", "object"}};
  return JsonField(schema, place.path());
}

std::optional<ConstraintField> read_response_format(const JsonField& format) {
  if (!format.present() || format["type"].string() == "text") return std::nullopt;
  // llama.cpp's clients put the schema beside the type.
  const JsonField schema = format["json_schema"]["schema"].or_else(format["schema"]);
  const bool is_strict = format["json_schema"]["strict"].or_else(format["strict"]).boolean(true);
  if (format["type"].string() == "json_schema") return {{false, schema, is_strict}};
  if (format["type"].string() != "json_object") {
    format["type"].reject("text, json_object or json_schema");
  }
  return {{false, schema.present() ? schema : any_object(format), is_strict}};
}

std::string read_part(const JsonField& part) {
  const std::string& type = part["type"].string();
  if (type == "refusal") return part["refusal"].string();
  if (type != "text" && type != "input_text" && type != "output_text") {
    part["type"].reject("\"text\"");
  }
  return part["text"].string();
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

std::string read_text_parts(const JsonField& content) {
  constexpr size_t kMaxParts = 4096;
  if (!content.is<Json::Array>()) return content.string();
  std::string text;
  for (const JsonField& part : content.items(kMaxParts)) text += read_part(part);
  return text;
}

std::string read_content(const JsonField& message) {
  for (const char* key : {"images", "audio", "audios", "videos"}) {
    if (!asks_for_nothing(message[key])) message[key].reject("none, since Lacuna reads only text");
  }
  const JsonField content = message["content"];
  const bool may_be_absent = read_role(message) == "assistant" && !content.present();
  return (may_be_absent ? "" : read_text_parts(content)) + message["refusal"].string("");
}

std::optional<ConstraintField> read_constraint_field(const JsonField& request) {
  std::optional<ConstraintField> found = read_response_format(request["response_format"]);
  for (const std::string_view key : {"json_schema", "grammar", "format"}) {
    const JsonField field = request[key];
    const bool is_grammar = key == "grammar";
    // An empty schema still asks for JSON.
    if (asks_for_nothing(field) && (is_grammar || !field.is<Json::Object>())) continue;
    if (found) field.reject("only one of response_format, json_schema, grammar and format");
    const bool is_word = key == "format" && field.is<std::string>();
    if (is_word && field.string() != "json") field.reject("\"json\" or a schema");
    found = {is_grammar, is_word ? any_object(field) : field};
  }
  return found;
}

}  // namespace lacuna
