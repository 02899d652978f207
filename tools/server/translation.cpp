#include "tools/server/translation.h"

#include <algorithm>

#include "engine/chat/request_fields.h"

namespace lacuna {

Json members_of(const JsonField& json, std::initializer_list<const char*> keys) {
  Json members = Json::Object{};
  for (const char* key : keys) {
    if (json[key].present()) members.set(key, json[key].value());
  }
  return members;
}

Json members_but(const JsonField& json, std::initializer_list<std::string_view> keys) {
  Json::Object members;
  for (const auto& member : json.object()) {
    if (std::ranges::count(keys, member.first) == 0) members.push_back(member);
  }
  return members;
}

void expect_one_plain_answer(const JsonField& json) {
  if (json["n"].present() && json["n"].number() != 1) json["n"].reject("1 on this route");
  if (!asks_for_nothing(json["logprobs"])) json["logprobs"].reject("none on this route");
}

Json function_tool(const JsonField& tool, const std::string& name, const char* schema_key) {
  Json function = Json::Object{{"name", name}};
  if (tool["description"].present()) function.set("description", tool["description"].string());
  if (tool[schema_key].present()) function.set("parameters", tool[schema_key].object());
  if (tool["strict"].boolean(false)) function.set("strict", true);
  return Json::Object{{"type", "function"}, {"function", std::move(function)}};
}

Json function_call(const std::string& id, const std::string& name, Json arguments) {
  return Json::Object{
      {"id", id}, {"function", Json::Object{{"name", name}, {"arguments", std::move(arguments)}}}};
}

void continue_last_answer(Json& request) {
  const Json::Array& messages = JsonField(request)["messages"].array();
  const JsonField last(messages.back());
  if (last["role"].string() != "assistant" || !asks_for_nothing(last["tool_calls"])) return;
  if (!last["content"].string().empty()) return request.set("continue_final_message", true);
  // Some clients add an empty one, to be filled as the answer streams.
  Json::Array earlier(messages.begin(), messages.end() - 1);
  request.set("messages", std::move(earlier));
}

}  // namespace lacuna
