// Anthropic's Messages API.
#include "engine/chat/chat_request.h"
#include "tools/server/fields.h"
#include "tools/server/routes.h"
#include "tools/server/translation.h"

namespace lacuna::anthropic {
namespace {

class MessageReply final : public BlocksReply {
 public:
  explicit MessageReply(const Call& call) : request_(call.request()), model_(call.served().name) {}

  std::string take_whole() override {
    Json::Array content;
    for (const Block& block : blocks()) content.push_back(describe_block(block));
    return message_with(std::move(content)).dump();
  }

  void begin_stream() override { send("message_start", {{"message", message_with({})}}); }
  void finish_stream() override {
    send("message_delta", {{"delta", ending()}, {"usage", usage()}});
    send("message_stop", {});
  }
  void fail_stream(const ApiError& error) override { emit_event(describe_error(error), "error"); }

 private:
  void on_open(const Block& block) override {
    send_about_block("content_block_start", {{"content_block", describe_block(block)}});
  }

  void on_more(const Block& block, const std::string& text) override {
    if (block.kind == LACUNA_PIECE_CALL)
      return send_delta("input_json_delta", "partial_json", text);
    if (block.kind == LACUNA_PIECE_THINKING) return send_delta("thinking_delta", "thinking", text);
    send_delta("text_delta", "text", text);
  }

  void on_close(const Block& /*block*/) override { send_about_block("content_block_stop", {}); }

  void send(const char* type, Json::Object members) {
    if (!request_.is_streamed) return;
    members.emplace(members.begin(), "type", type);
    emit_event(Json(std::move(members)).dump(), type);
  }

  void send_about_block(const char* type, Json::Object members) {
    members.emplace(members.begin(), "index", blocks().size() - 1);
    send(type, std::move(members));
  }

  void send_delta(const char* type, const char* key, const std::string& text) {
    send_about_block("content_block_delta", {{"delta", Json::Object{{"type", type}, {key, text}}}});
  }

  static Json describe_block(const Block& block) {
    if (block.kind == LACUNA_PIECE_TEXT)
      return Json::Object{{"type", "text"}, {"text", block.text}};
    if (block.kind == LACUNA_PIECE_THINKING) {
      return Json::Object{{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
    }
    return Json::Object{{"type", "tool_use"},
                        {"id", block.id},
                        {"name", block.name},
                        {"input", parse_arguments(block.text).value_or(Json::Object{})}};
  }

  [[nodiscard]] const char* stop_reason() const {
    if (result()->finish == LACUNA_FINISH_CONTEXT_FULL) return "model_context_window_exceeded";
    if (result()->finish != LACUNA_FINISH_STOP) return "max_tokens";
    if (std::ranges::count(blocks(), LACUNA_PIECE_CALL, &Block::kind) != 0) return "tool_use";
    return result()->stop_string != 0 ? "stop_sequence" : "end_turn";
  }

  [[nodiscard]] Json::Object ending() const {
    const size_t stop = result() ? result()->stop_string : 0;
    return {{"stop_reason", result() ? Json(stop_reason()) : Json()},
            {"stop_sequence", stop != 0 ? Json(request_.options.stop_strings[stop - 1]) : Json()}};
  }

  /// Here, the input's tokens are only those that no cache had.
  [[nodiscard]] Json usage() const {
    const size_t cached = result() ? result()->cached_tokens : 0;
    return Json::Object{{"input_tokens", request_.prompt.size() - cached},
                        {"cache_creation_input_tokens", 0},
                        {"cache_read_input_tokens", cached},
                        {"output_tokens", result() ? result()->generated_tokens : 0}};
  }

  [[nodiscard]] Json message_with(Json::Array content) const {
    Json message = Json::Object{{"id", id_},
                                {"type", "message"},
                                {"role", "assistant"},
                                {"model", model_},
                                {"content", std::move(content)},
                                {"usage", usage()}};
    for (const auto& [key, value] : ending()) message.set(key, value);
    return message;
  }

  const CompletionRequest& request_;
  std::string model_;
  std::string id_ = new_id("msg_");
};

constexpr size_t kMaxBlocks = 4096;

void add_paragraph(const std::string& paragraph, std::string& text) {
  text += concat(text.empty() || paragraph.empty() ? "" : "\n\n", paragraph);
}

/// A text, or a list of text blocks.
std::string read_paragraphs(const JsonField& content) {
  if (!content.is<Json::Array>()) return content.string("");
  std::string text;
  for (const JsonField& block : content.items(kMaxBlocks)) {
    if (block["type"].string() != "text") block["type"].reject("\"text\"");
    add_paragraph(block["text"].string(), text);
  }
  return text;
}

Json translate_result(const JsonField& block) {
  const char* mark = block["is_error"].boolean(false) ? "Error: " : "";
  return Json::Object{{"role", "tool"},
                      {"tool_call_id", block["tool_use_id"].string()},
                      {"content", mark + read_paragraphs(block["content"])}};
}

/// A tool's result becomes a message of its own.
void translate_message(const JsonField& given, Json::Array& messages) {
  const std::string& role = given["role"].string();
  if (role != "user" && role != "assistant" && role != "system")
    given["role"].reject("user or assistant");
  const JsonField content = given["content"];
  std::string text = content.is<Json::Array>() ? "" : content.string();
  std::string thinking;
  Json::Array calls;
  const size_t earlier = messages.size();
  for (const JsonField& block :
       content.is<Json::Array>() ? content.items(kMaxBlocks) : std::vector<JsonField>()) {
    const std::string& type = block["type"].string();
    if (type == "text") {
      add_paragraph(block["text"].string(), text);
    } else if (type == "thinking") {
      thinking += block["thinking"].string();
    } else if (type == "tool_use" && role == "assistant") {
      calls.push_back(
          function_call(block["id"].string(), block["name"].string(), block["input"].object()));
    } else if (type == "tool_result" && role == "user") {
      messages.push_back(translate_result(block));
    } else if (type != "redacted_thinking") {
      block["type"].reject("text, thinking, an assistant's tool_use or a user's tool_result");
    }
  }
  if (text.empty() && messages.size() != earlier) return;
  messages.emplace_back(Json::Object{{"role", role},
                                     {"content", std::move(text)},
                                     {"reasoning_content", std::move(thinking)},
                                     {"tool_calls", std::move(calls)}});
}

void translate_tools(const JsonField& json, Json& translated) {
  Json::Array tools;
  for (const JsonField& tool : json["tools"].items()) {
    if (tool["type"].string("custom") != "custom")
      tool["type"].reject("\"custom\", since this server runs no tools itself");
    tools.push_back(function_tool(tool, tool["name"].string(), "input_schema"));
  }
  translated.set("tools", std::move(tools));
  const JsonField choice = json["tool_choice"];
  if (!choice.present()) return;
  const std::string& type = choice["type"].string();
  if (type != "auto" && type != "any" && type != "tool" && type != "none") {
    choice["type"].reject("auto, any, tool or none");
  }
  translated.set("tool_choice", type == "tool"  ? Json::Object{{"name", choice["name"].string()}}
                                : type == "any" ? Json("required")
                                                : Json(type));
  translated.set("parallel_tool_calls", !choice["disable_parallel_tool_use"].boolean(false));
}

Json translate(const JsonField& json) {
  for (const char* key : {"mcp_servers", "container"}) refuse_field(json, key);
  expect_one_plain_answer(json);
  Json translated = members_but(json, {"messages", "system", "tools"});
  // In this API, a model thinks only if it is asked to.
  if (!mentions_thinking(json)) translated.set("thinking", false);
  const JsonField output = json["output_config"];
  if (json["thinking"].present() && output["effort"].present()) {
    translated.set("reasoning_effort", output["effort"].string());
  }
  if (const JsonField format = output["format"].or_else(json["output_format"]); format.present()) {
    translated.set("response_format", format.object());
  }
  translate_tools(json, translated);
  Json::Array messages;
  if (std::string system = read_paragraphs(json["system"]); !system.empty()) {
    messages.emplace_back(Json::Object{{"role", "system"}, {"content", std::move(system)}});
  }
  const std::vector<JsonField> given = json["messages"].items();
  if (given.empty()) json["messages"].reject("a list of at least one message");
  for (const JsonField& message : given) translate_message(message, messages);
  translated.set("messages", std::move(messages));
  continue_last_answer(translated);
  return translated;
}

}  // namespace

std::string describe_error(const ApiError& error) {
  constexpr std::pair<int, const char*> kTypes[] = {
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
      {413, "request_too_large"},    {429, "rate_limit_error"}, {500, "api_error"},
      {503, "overloaded_error"}};
  const char* type = "invalid_request_error";
  for (const auto& [status, name] : kTypes) {
    if (status == error.status()) type = name;
  }
  const Json inner = Json::Object{{"type", type}, {"message", error.message()}};
  return Json(Json::Object{{"type", "error"}, {"error", inner}}).dump();
}

Json describe_model(const Offer& offer) {
  return Json::Object{{"type", "model"},
                      {"id", offer.name},
                      {"display_name", offer.name},
                      {"created_at", time_text(offer.modified())}};
}

void create_message(Call& call) {
  call.read([&](Json& body) {
    Json translated = translate(JsonField(body));
    call.submit(read_chat(translated, call.use_model(body)));
  });
  call.answer(MessageReply(call));
}

void count_tokens(Call& call) {
  size_t tokens = 0;
  call.read([&](Json& body) {
    Json translated = translate(JsonField(body));
    ServedModel served = call.use_model(body);
    // Clients ask in order to learn that a chat is too long, so it may be, within reason.
    constexpr size_t kMostCounted = 1'000'000;
    served.context = std::max(served.context, kMostCounted);
    tokens = read_chat(translated, served).prompt.size();
  });
  call.send(Json::Object{{"input_tokens", tokens}});
}

}  // namespace lacuna::anthropic
