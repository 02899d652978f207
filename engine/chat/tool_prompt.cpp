#include "engine/chat/tool_prompt.h"

#include <algorithm>
#include <utility>

#include "engine/chat/jinja/printing.h"
#include "engine/chat/whole_chat.h"

namespace lacuna {
namespace {

MarkedText spaced_json(const Json& json) { return jinja::to_json(users_value(json), std::nullopt); }

void write_arguments(const Json& arguments, const Notation& notation, MarkedText& text) {
  if (notation.is_json()) return text.append(spaced_json(arguments));
  text.append(notation.open);
  std::string_view separator;
  for (const auto& [key, value] : JsonField(arguments).object()) {
    text.append(concat(std::exchange(separator, notation.separator), notation.before_key));
    text.append(key, true);
    text.append(notation.after_key);
    const bool is_word = value.is_null() || value.get<bool>() != nullptr;
    text.append(is_word ? jinja::to_text(users_value(value)) : spaced_json(value));
    text.append(notation.after_value);
  }
  text.append(notation.close);
}

void write_call(const JsonField& function, const ToolFormat& format, MarkedText& text) {
  const bool is_object = !format.arguments_key.empty();
  text.append(is_object ? R"({"name": ")" : "");
  text.append(function["name"].string(), true);
  text.append(is_object ? concat(R"(", ")", format.arguments_key, R"(": )") : format.after_name);
  write_arguments(function["arguments"].value(), format.notation, text);
  text.append(is_object ? "}" : "");
}

void write_calls(const JsonField& calls, const ToolFormat& format, MarkedText& text) {
  const std::string opening = concat(format.is_bare ? "" : format.opener, format.before_first);
  const std::string between = !format.separator.empty() ? std::string(format.separator)
                                                        : concat(format.closing, '\n', opening);
  std::string before = opening;
  for (const JsonField& call : calls.items()) {
    text.append(std::exchange(before, between));
    write_call(call["function"], format, text);
  }
  text.append(format.closing);
}

/// Without the examples and the tools' names, a small model calls a tool for every other greeting.
void allow_words(const Json::Array& tools, MarkedText& text) {
  text.append(
      "\nIf no tool fits the message, answer it yourself in plain words. For example:\n"
      "User: How many legs does a spider have?\nAssistant: A spider has eight legs.\n"
      "User: Hi there.\nAssistant: Hi! How can I help?\n"
      "User: Write a line about the sea.\nAssistant: The sea rolls on, wide and grey.\n"
      "User: Recommend a hobby.\nAssistant: Try gardening.\n");
  std::string_view before = "Call ";
  for (const Json& tool : tools) {
    text.append(std::exchange(before, ", "));
    text.append(JsonField(tool)["function"]["name"].string(), true);
  }
  text.append(
      " whenever the message needs what it does, and never guess its result. Answer everything "
      "else in words.");
}

MarkedText describe_tools(const ChatRequest& request, const ToolFormat& format) {
  MarkedText text("You have access to the following tools:\n<tools>");
  text.append(spaced_json(request.shown_tools));
  text.append("</tools>\n\nTo use a tool, answer in this format, with no other text:\n");
  const Json example = Json::Array{Json::Object{
      {"function", Json::Object{{"name", "func_name"},
                                {"arguments", Json::Object{{"argument1", "value1"},
                                                           {"argument2", "value2"}}}}}}};
  write_calls(JsonField(example), format, text);
  if (request.answer.tool_choice == ToolChoice::automatic) allow_words(request.shown_tools, text);
  return text;
}

void add_description(const MarkedText& description, bool has_system_turn,
                     std::vector<ChatMessage>& messages) {
  if (has_system_turn && messages[0].role != "system") {
    messages.insert(messages.begin(), {.role = "system", .content = "", .marked = description});
    return;
  }
  const MarkedText own = messages[0].text();
  MarkedText text = messages[0].role == "system" ? own : description;
  text.append("\n\n");
  text.append(messages[0].role == "system" ? description : own);
  messages[0].marked = std::move(text);
}

/// Once a small model has answered in words, it goes on so, unless it is reminded.
void remind_of_tools(std::vector<ChatMessage>& messages) {
  const bool follows_answer = messages.size() > 1 && messages.back().role == "user" &&
                              messages[messages.size() - 2].role == "assistant";
  if (!follows_answer) return;
  MarkedText text = messages.back().text();
  text.append("\n\n(Use a tool only if one fits.)");
  messages.back().marked = std::move(text);
}

void write_calls_into_contents(const ToolFormat& format, std::vector<ChatMessage>& messages) {
  for (ChatMessage& message : messages) {
    const JsonField calls = JsonField(message.fields)["tool_calls"];
    if (!calls.present()) continue;
    MarkedText text = message.text();
    write_calls(calls, format, text);
    message = {.role = message.role, .content = "", .marked = std::move(text)};
  }
}

/// Results in a row share one turn with the user's next words, since some templates want the roles
/// to alternate. Without a request for words, a small model would repeat its call.
void give_results_as_users(std::vector<ChatMessage>& messages) {
  std::vector<ChatMessage> turns;
  for (auto next = messages.begin(); next != messages.end();) {
    if (next->role != "tool") {
      turns.push_back(std::move(*next++));
      continue;
    }
    MarkedText text;
    for (; next != messages.end() && next->role == "tool"; ++next) {
      text.append("The tool returned: ");
      text.append(next->text());
      text.append("\n");
    }
    const bool has_words = next != messages.end() && next->role == "user";
    text.append(has_words ? next++->text() : MarkedText("Now tell me the result in a sentence."));
    turns.push_back({.role = "user", .content = "", .marked = std::move(text)});
  }
  messages = std::move(turns);
}

std::string short_id(const std::string& id) {
  if (id.size() == kShortIdLength) return id;
  return std::to_string(100'000'000 + std::hash<std::string>()(id) % 900'000'000);
}

void shorten_ids(std::vector<ChatMessage>& messages) {
  for (ChatMessage& message : messages) {
    const JsonField fields(message.fields);
    if (message.role == "tool") {
      message.fields.set("tool_call_id", short_id(fields["tool_call_id"].string("")));
    }
    if (!fields["tool_calls"].present()) continue;
    Json::Array calls = fields["tool_calls"].array();
    for (Json& call : calls) call.set("id", short_id(JsonField(call)["id"].string("")));
    message.fields.set("tool_calls", std::move(calls));
  }
}

}  // namespace

ToolSupport find_tool_support(std::string_view source, const ChatTemplate& chat_template) {
  constexpr uint64_t kSampleSteps = 100'000;
  constexpr const char* kMark = "f73915048";
  const auto shows_mark = [&](const std::vector<ChatMessage>& messages, Json::Object variables) {
    try {
      const RenderOptions options{ChatEnding::closed, std::move(variables), kSampleSteps};
      return chat_template.render(messages, options).text().find(kMark) != std::string::npos;
    } catch (const Error&) {
      return false;
    }
  };
  const auto list_of_one = [&](const char* name_of_object) {
    const Json function =
        Json::Object{{"name", kMark}, {"description", ""}, {name_of_object, Json::Object{}}};
    return Json(
        Json::Array{Json::Object{{"type", "function"}, {"function", function}, {"id", kMark}}});
  };
  ToolSupport support{&find_tool_format(source)};
  support.shows_system_turn = shows_mark({{"system", kMark}, {"user", "?"}}, {});
  // A format that Lacuna cannot read must not be shown to the model.
  if (support.format == &described_tool_format()) return support;
  support.shows_tools = shows_mark({{"user", "?"}}, {{"tools", list_of_one("parameters")}});
  const Json calls = Json::Object{{"tool_calls", list_of_one("arguments")}};
  support.shows_calls = shows_mark({{"user", "?"}, {"assistant", "", calls}}, {});
  return support;
}

MarkedText render_request(const ChatRequest& request, const ChatTemplate& chat_template,
                          const ToolSupport& support) {
  const auto has_calls = [](const ChatMessage& message) {
    return message.fields.find("tool_calls") != nullptr;
  };
  if (request.shown_tools.empty() && std::ranges::none_of(request.messages, has_calls)) {
    return render_whole_chat(chat_template, request.messages, request.render);
  }
  const ToolFormat& format = *support.format;
  std::vector<ChatMessage> messages = request.messages;
  RenderOptions options = request.render;
  if (format.has_short_ids) shorten_ids(messages);
  if (!support.shows_calls) write_calls_into_contents(format, messages);
  if (&format == &described_tool_format()) {
    if (!request.shown_tools.empty()) remind_of_tools(messages);
    give_results_as_users(messages);
  }
  if (!request.shown_tools.empty()) {
    if (support.shows_tools) {
      options.variables.emplace_back("tools", request.shown_tools);
    } else {
      add_description(describe_tools(request, format), support.shows_system_turn, messages);
    }
  }
  return render_whole_chat(chat_template, messages, options);
}

}  // namespace lacuna
