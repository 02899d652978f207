#include "engine/chat/chat_request.h"

#include <algorithm>
#include <set>

#include "engine/chat/answer_formats.h"

namespace lacuna {
namespace {

constexpr size_t kMaxMessages = 4096;
constexpr size_t kMaxTools = 128;
constexpr size_t kMaxArgumentValues = 200'000;
constexpr size_t kMaxVariables = 1000;
constexpr size_t kMaxVariableBytes = size_t{256} << 10;

/// The tokens of thinking that each `reasoning_effort` allows.
constexpr std::pair<std::string_view, size_t> kEfforts[] = {
    {"none", 0}, {"minimal", 128}, {"low", 512}, {"medium", 2048}};

/// Clients and templates alike use any of these for the thinking of an earlier answer.
constexpr const char* kThinkingKeys[] = {"reasoning_content", "reasoning", "thinking"};

size_t count_values(const Json& json) {
  size_t count = 1;
  if (const auto* items = json.get<Json::Array>()) {
    for (const Json& item : *items) count += count_values(item);
  } else if (const auto* members = json.get<Json::Object>()) {
    for (const auto& [key, member] : *members) count += 1 + count_values(member);
  }
  return count;
}

/// Templates want an object, where OpenAI's API has a text. A client also sends back a call that
/// was cut short, so a text that is no object counts as an empty one.
Json read_arguments(const JsonField& given, size_t& values_left) {
  if (!given.is<std::string>()) return given.present() ? given.object() : Json::Object{};
  try {
    Json arguments = Json::parse(given.string(), values_left);
    values_left -= std::min(values_left, count_values(arguments));
    return arguments.get<Json::Object>() != nullptr ? std::move(arguments) : Json::Object{};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::malformed) return Json::Object{};
    given.reject(concat("JSON within the limits: ", Json::kMaxDepth, " levels, and ",
                        kMaxArgumentValues, " values in all calls together"));
  }
}

Json read_call(const JsonField& call, size_t& values_left) {
  Json arguments = read_arguments(call["function"]["arguments"], values_left);
  Json result = Json::Object{{"type", "function"},
                             {"function", Json::Object{{"name", call["function"]["name"].string()},
                                                       {"arguments", std::move(arguments)}}}};
  if (call["id"].present()) result.set("id", call["id"].string());
  return result;
}

ChatMessage read_chat_message(const JsonField& json, size_t& values_left) {
  ChatMessage message{read_role(json), read_content(json)};
  Json::Array calls;
  for (const JsonField& call : json["tool_calls"].items(kMaxTools))
    calls.push_back(read_call(call, values_left));
  if (!calls.empty() && message.role != "assistant") json["tool_calls"].reject("none in this role");
  if (!calls.empty()) message.fields.set("tool_calls", std::move(calls));
  if (json["function_call"].present()) json["function_call"].reject("it among tool_calls");
  const JsonField name = json["name"].or_else(json["tool_name"]);  // The second is Ollama's.
  if (name.present()) message.fields.set("name", name.string());
  if (const JsonField id = json["tool_call_id"]; id.present()) {
    message.fields.set("tool_call_id", id.string());
  }
  const auto* stated = std::ranges::find_if(
      kThinkingKeys, [&](const char* key) { return !asks_for_nothing(json[key]); });
  if (stated == std::end(kThinkingKeys)) return message;
  for (const char* key : kThinkingKeys) message.fields.set(key, json[*stated].string());
  return message;
}

Tool read_tool(const JsonField& json) {
  static const Json no_arguments =
      Json::Object{{"type", "object"}, {"additionalProperties", false}};
  if (json["type"].string("function") != "function") json["type"].reject("\"function\"");
  const JsonField function = json["function"];
  const std::string& name = function["name"].string();
  if (name.empty() || name.size() > kMaxToolNameBytes ||
      !std::ranges::all_of(name, is_tool_name_byte)) {
    function["name"].reject(concat("1 to ", kMaxToolNameBytes, " letters, digits or _-./:"));
  }
  std::ignore = function["description"].string("");
  if (function["input_schema"].present()) function["input_schema"].reject("it as parameters");
  const JsonField parameters = function["parameters"];
  const bool has_none = asks_for_nothing(parameters);
  return {name, has_none ? JsonField(no_arguments, parameters.path()) : parameters,
          function["strict"].boolean(false)};
}

void keep_only(const std::vector<JsonField>& chosen, std::vector<Tool>& tools) {
  std::set<std::string_view> names;
  for (const JsonField& tool : chosen) {
    const JsonField name = tool["function"]["name"].or_else(tool["name"]);
    if (std::ranges::count(tools, name.string(), &Tool::name) == 0) {
      name.reject("the name of one of the tools");
    }
    names.insert(name.string());
  }
  std::erase_if(tools, [&](const Tool& tool) { return !names.contains(tool.name); });
}

void read_tool_choice(const JsonField& choice, AnswerRules& rules) {
  if (asks_for_nothing(choice)) return;
  if (choice.is<Json::Object>() && choice["type"].string("") == "allowed_tools") {
    const JsonField allowed = choice["allowed_tools"].or_else(choice);
    if (!allowed["tools"].present()) allowed["tools"].reject("a list of tools");
    keep_only(allowed["tools"].items(kMaxTools), rules.tools);
    if (allowed["mode"].is<Json::Object>()) allowed["mode"].reject("auto or required");
    read_tool_choice(allowed["mode"], rules);
    if (rules.tools.empty()) rules.tool_choice = ToolChoice::none;
  } else if (choice.is<Json::Object>()) {
    keep_only({choice}, rules.tools);
    rules.tool_choice = ToolChoice::required;
    rules.allows_several_calls = false;
  } else if (choice.string() == "required") {
    if (rules.tools.empty()) choice.reject("auto or none, since there are no tools");
    rules.tool_choice = ToolChoice::required;
  } else if (choice.string() == "none") {
    rules.tool_choice = ToolChoice::none;
  } else if (choice.string() != "auto") {
    choice.reject("auto, required, none or a function");
  }
}

void read_tools(const JsonField& json, ChatRequest& request) {
  AnswerRules& rules = request.answer;
  const JsonField tools = json["tools"];
  for (const JsonField& field :
       asks_for_nothing(tools) ? std::vector<JsonField>() : tools.items(kMaxTools)) {
    Tool tool = read_tool(field);
    if (std::ranges::count(rules.tools, tool.name, &Tool::name) != 0) {
      field["function"]["name"].reject("a name that no other tool has");
    }
    rules.tools.push_back(std::move(tool));
    request.shown_tools.push_back(field.value());
  }
  rules.allows_several_calls = json["parallel_tool_calls"].boolean(true);
  read_tool_choice(json["tool_choice"], rules);
  // A model that is shown tools wants to call them.
  if (rules.tool_choice == ToolChoice::none) request.shown_tools.clear();
}

ChatEnding read_chat_ending(const JsonField& json) {
  const JsonField opens = json["add_generation_prompt"];
  if (!json["continue_final_message"].boolean(false)) {
    return opens.boolean(true) ? ChatEnding::new_answer : ChatEnding::closed;
  }
  if (opens.boolean(false)) opens.reject("false, since continue_final_message is true");
  return ChatEnding::continued;
}

/// Reads the many ways in which APIs switch thinking on or off, and bound it.
class ThinkingReader {
 public:
  void read(const JsonField& json) {
    read_effort(json["reasoning_effort"]);
    read_switch_or_effort(json["think"]);  // Ollama's
    read_switch(json["enable_thinking"]);  // Qwen's
    // OpenRouter's and Anthropic's are objects.
    for (const JsonField& field : {json["reasoning"], json["thinking"]}) {
      if (!field.is<Json::Object>()) {
        read_switch_or_effort(field);
        continue;
      }
      read_effort(field["effort"]);
      read_switch(field["enabled"]);
      if (field["type"].present()) switch_to(field["type"].string() != "disabled");
      read_budget(field["max_tokens"].or_else(field["budget_tokens"]));
    }
    // The names in llama.cpp, vLLM and Qwen's own API.
    for (const char* key : {"reasoning_budget", "thinking_budget_tokens", "thinking_token_budget",
                            "thinking_budget"}) {
      read_budget(json[key]);
    }
  }

  void give_to(ChatRequest& request) const {
    const size_t budget = is_off_ ? 0 : budget_;
    request.answer.thinking_budget = budget;
    Json::Object& variables = request.render.variables;
    if (!effort_.empty()) variables.emplace_back("reasoning_effort", effort_);
    if (is_on_ || budget != SIZE_MAX) variables.emplace_back("enable_thinking", budget != 0);
  }

  [[nodiscard]] bool has_read_any() const { return is_on_ || is_off_ || has_budget_; }

 private:
  void switch_to(bool thinks) { (thinks ? is_on_ : is_off_) = true; }

  void read_switch(const JsonField& field) {
    if (field.present()) switch_to(field.boolean(true));
  }

  void read_effort(const JsonField& field) {
    if (!field.present()) return;
    effort_ = field.string();
    is_on_ = true;
    for (const auto& [name, tokens] : kEfforts) {
      if (name == effort_) budget_ = tokens;
    }
  }

  void read_switch_or_effort(const JsonField& field) {
    field.is<bool>() ? read_switch(field) : read_effort(field);
  }

  void read_budget(const JsonField& field) {
    has_budget_ |= field.present();
    if (field.present()) budget_ = field.number() == -1 ? SIZE_MAX : field.count(0, INT32_MAX);
  }

  std::string effort_;
  size_t budget_ = SIZE_MAX;
  bool is_on_ = false;
  bool is_off_ = false;
  bool has_budget_ = false;
};

void read_variables(const JsonField& given, ChatRequest& request) {
  Json::Object& variables = request.render.variables;
  if (given.present()) {
    if (given.object().size() > kMaxVariables) {
      given.reject(concat("at most ", kMaxVariables, " variables"));
    }
    if (given["messages"].stated()) given["messages"].reject("nothing");
    variables.insert(variables.end(), given.object().begin(), given.object().end());
  }
  if (Json(variables).dump().size() > kMaxVariableBytes) {
    fail_at(given.path(), ErrorKind::invalid_argument,
            "the template's variables are over the limit of ", kMaxVariableBytes, " bytes");
  }
  const JsonField thinks = given["enable_thinking"];
  if (thinks.is<bool>() && !thinks.boolean(true)) request.answer.thinking_budget = 0;
}

}  // namespace

ChatRequest read_chat_request(const JsonField& json) {
  ChatRequest request;
  request.render.ending = read_chat_ending(json);
  request.answer.constraint = read_constraint_field(json);
  if (request.answer.constraint && request.render.ending == ChatEnding::continued) {
    json["continue_final_message"].reject(
        "false, since a schema or a grammar is for a whole answer");
  }
  ThinkingReader thinking;
  thinking.read(json);
  thinking.give_to(request);
  read_variables(json["chat_template_kwargs"], request);
  read_tools(json, request);
  size_t values_left = kMaxArgumentValues;
  for (const JsonField& message : json["messages"].items(kMaxMessages)) {
    request.messages.push_back(read_chat_message(message, values_left));
  }
  if (request.messages.empty()) json["messages"].reject("a list of at least one message");
  return request;
}

bool mentions_thinking(const JsonField& json) {
  ThinkingReader thinking;
  thinking.read(json);
  return thinking.has_read_any() || json["chat_template_kwargs"]["enable_thinking"].present();
}

}  // namespace lacuna
