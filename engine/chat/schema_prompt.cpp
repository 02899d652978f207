#include "engine/chat/schema_prompt.h"

#include <algorithm>

#include "engine/chat/jinja/printing.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

/// To read a longer list would take far more time than the answer.
constexpr size_t kMostShownValues = 256;

/// A small model does not know what these names stand for, and would begin a date with its day.
constexpr std::pair<std::string_view, std::string_view> kFormatAdvice[] = {
    {"date", "Write each date as YYYY-MM-DD, with the year first."},
    {"date-time", "Write each date-time as YYYY-MM-DDThh:mm:ssZ, with the year first."},
    {"time", "Write each time as hh:mm:ssZ, with 24 hours."},
    {"duration", "Write each duration as in ISO 8601, like P3DT4H30M."}};

Json without_long_enums(const Json& schema) {
  if (const auto* items = schema.get<Json::Array>()) {
    Json::Array kept;
    for (const Json& item : *items) kept.push_back(without_long_enums(item));
    return kept;
  }
  const auto* members = schema.get<Json::Object>();
  if (members == nullptr) return schema;
  Json::Object kept;
  for (const auto& [key, member] : *members) {
    const auto* values = member.get<Json::Array>();
    if (key == "enum" && values != nullptr && values->size() > kMostShownValues) continue;
    kept.emplace_back(key, without_long_enums(member));
  }
  return kept;
}

}  // namespace

std::optional<ChatRequest> show_schema(const ChatRequest& request) {
  const auto& constraint = request.answer.constraint;
  if (!constraint || constraint->is_grammar || !constraint->field.is<Json::Object>() ||
      request.answer.tool_choice == ToolChoice::required) {
    return std::nullopt;
  }
  const Json schema = without_long_enums(constraint->field.value());
  const std::string compact = schema.dump();
  if (compact == "{}" || compact == R"({"type":"object"})") return std::nullopt;
  ChatRequest shown = request;
  std::vector<ChatMessage>& messages = shown.messages;
  const auto last_question = std::find_if(messages.rbegin(), messages.rend(),
                                          [](const auto& turn) { return turn.role == "user"; });
  ChatMessage& question = last_question != messages.rend() ? *last_question : messages.back();
  MarkedText text = question.text();
  text.append("\n\nAnswer with JSON that fits this schema:\n");
  text.append(jinja::to_json(users_value(schema), std::nullopt));
  for (const auto& [format, advice] : kFormatAdvice) {
    if (compact.find(concat(R"("format":")", format, '"')) == std::string::npos) continue;
    text.append(concat('\n', advice));
  }
  question.marked = std::move(text);
  return shown;
}

}  // namespace lacuna
