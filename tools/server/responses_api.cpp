// OpenAI's Responses API, without stored responses.
#include <ctime>

#include "engine/chat/request_fields.h"
#include "tools/server/fields.h"
#include "tools/server/routes.h"
#include "tools/server/translation.h"

namespace lacuna::responses {
namespace {

/// What a reply needs of its request.
struct Echo {
  Json settings;  ///< A response repeats them.
  /// A model knows no namespaces, so a tool in one goes by "namespace.name". These have both parts.
  std::map<std::string, Json::Object> nested_tools;
};

class ResponseReply final : public BlocksReply {
 public:
  ResponseReply(const Call& call, const Echo& echo)
      : request_(call.request()), model_(call.served().name), echo_(echo) {}

  std::string take_whole() override { return response(final_status()).dump(); }

  void begin_stream() override {
    for (const char* type : {"response.created", "response.in_progress"}) {
      send(type, {{"response", response("in_progress")}});
    }
  }
  void finish_stream() override {
    send(concat("response.", final_status()), {{"response", response(final_status())}});
  }
  void fail_stream(const ApiError& error) override {
    Json failed = response("failed");
    failed.set("error", Json::Object{{"code", "server_error"}, {"message", error.message()}});
    send("response.failed", {{"response", std::move(failed)}});
  }

 private:
  void on_open(const Block& block) override {
    send_item("response.output_item.added", item_of(block, "in_progress"));
    if (block.kind == LACUNA_PIECE_CALL) return;
    send_about_block("response.content_part.added", {{"part", part_of(block)}});
  }

  void on_more(const Block& block, const std::string& text) override {
    send_text(block, ".delta", {{"delta", text}});
  }

  void on_close(const Block& block) override {
    if (block.kind == LACUNA_PIECE_CALL) {
      send_text(block, ".done", {{"name", block.name}, {"arguments", block.text}});
    } else {
      send_text(block, ".done", {{"text", block.text}});
      send_about_block("response.content_part.done", {{"part", part_of(block)}});
    }
    send_item("response.output_item.done", item_of(block, status_of(block)));
  }

  void send(const std::string& type, Json::Object members) {
    if (!request_.is_streamed) return;
    members.emplace(members.begin(), "type", type);
    members.emplace_back("sequence_number", sent_++);
    emit_event(Json(std::move(members)).dump(), type);
  }

  void send_item(const char* type, Json item) {
    send(type, {{"output_index", blocks().size() - 1}, {"item", std::move(item)}});
  }

  void send_about_block(const std::string& type, Json::Object members) {
    members.emplace_back("item_id", id_of(blocks().back()));
    members.emplace_back("output_index", blocks().size() - 1);
    if (blocks().back().kind != LACUNA_PIECE_CALL) members.emplace_back("content_index", 0);
    send(type, std::move(members));
  }

  void send_text(const Block& block, const char* stage, Json::Object members) {
    if (block.kind == LACUNA_PIECE_TEXT) members.emplace_back("logprobs", Json::Array{});
    send_about_block(concat("response.", names_of(block).text, stage), std::move(members));
  }

  struct Names {
    const char* item;
    const char* id_prefix;
    const char* text;
  };
  static Names names_of(const Block& block) {
    if (block.kind == LACUNA_PIECE_CALL) return {"function_call", "fc_", "function_call_arguments"};
    if (block.kind == LACUNA_PIECE_THINKING) return {"reasoning", "rs_", "reasoning_text"};
    return {"message", "msg_", "output_text"};
  }
  static std::string id_of(const Block& block) { return names_of(block).id_prefix + block.id; }

  static Json part_of(const Block& block) {
    Json part = Json::Object{{"type", names_of(block).text}, {"text", block.text}};
    if (block.kind == LACUNA_PIECE_TEXT) part.set("annotations", Json::Array{});
    return part;
  }

  [[nodiscard]] Json item_of(const Block& block, std::string_view status) const {
    Json item = Json::Object{
        {"id", id_of(block)}, {"type", names_of(block).item}, {"status", std::string(status)}};
    if (block.kind == LACUNA_PIECE_CALL) {
      item.set("call_id", block.id);
      item.set("name", block.name);
      item.set("arguments", block.text);
      if (const auto nested = echo_.nested_tools.find(block.name);
          nested != echo_.nested_tools.end()) {
        for (const auto& [key, value] : nested->second) item.set(key, value);
      }
      return item;
    }
    item.set("content", status == "in_progress" ? Json::Array{} : Json::Array{part_of(block)});
    block.kind == LACUNA_PIECE_TEXT ? item.set("role", "assistant")
                                    : item.set("summary", Json::Array{});
    return item;
  }

  [[nodiscard]] const char* final_status() const {
    return result() && result()->finish == LACUNA_FINISH_STOP ? "completed" : "incomplete";
  }
  [[nodiscard]] const char* status_of(const Block& block) const {
    return result() && &block == &blocks().back() ? final_status() : "completed";
  }

  [[nodiscard]] Json usage() const {
    if (!result()) return {};
    const lacuna_result& end = *result();
    return Json::Object{
        {"input_tokens", end.prompt_tokens},
        {"input_tokens_details",
         Json::Object{{"cached_tokens", end.cached_tokens}, {"cache_write_tokens", 0}}},
        {"output_tokens", end.generated_tokens},
        {"output_tokens_details", Json::Object{{"reasoning_tokens", end.thinking_tokens}}},
        {"total_tokens", end.prompt_tokens + end.generated_tokens}};
  }

  [[nodiscard]] Json response(std::string_view status) const {
    Json::Array output;
    if (result()) {
      for (const Block& block : blocks()) output.push_back(item_of(block, status_of(block)));
    }
    const Json cut = Json::Object{{"reason", "max_output_tokens"}};
    Json json = Json::Object{{"id", id_},
                             {"object", "response"},
                             {"created_at", created_},
                             {"status", std::string(status)},
                             {"error", Json()},
                             {"incomplete_details", status == "incomplete" ? cut : Json()},
                             {"model", model_},
                             {"output", std::move(output)},
                             {"parallel_tool_calls", true},
                             {"store", false},
                             {"tool_choice", "auto"},
                             {"tools", Json::Array{}},
                             {"usage", usage()}};
    for (const auto& [key, value] : JsonField(echo_.settings).object()) json.set(key, value);
    return json;
  }

  const CompletionRequest& request_;
  std::string model_;
  const Echo& echo_;
  std::string id_ = new_id("resp_");
  int64_t created_ = std::time(nullptr);
  size_t sent_ = 0;
};

std::string full_name(const JsonField& space, const JsonField& name) {
  return space.present() ? concat(space.string(), '.', name.string()) : name.string();
}

std::string read_parts(const JsonField& parts) {
  std::string text;
  for (const JsonField& part : parts.items()) text += part["text"].string();
  return text;
}

/// The items of one answer become one message.
class InputReader {
 public:
  void add_message(const std::string& role, std::string text) {
    if (role != "assistant" || !text_.empty()) close_answer();
    if (role == "assistant") {
      is_answering_ = true;
      text_ = std::move(text);
    } else {
      messages_.emplace_back(Json::Object{{"role", role}, {"content", std::move(text)}});
    }
  }

  void add(const JsonField& item) {
    const std::string type = item["type"].string("message");
    if (type == "message") return add_message(read_role(item), read_content(item));
    if (type == "function_call_output") {
      add_message("tool", read_text_parts(item["output"]));
      return messages_.back().set("tool_call_id", item["call_id"].string());
    }
    if (type == "function_call") {
      calls_.push_back(function_call(item["call_id"].string(),
                                     full_name(item["namespace"], item["name"]),
                                     item["arguments"].string()));
      is_answering_ = true;
    } else if (type == "reasoning") {
      thinking_ +=
          read_parts(asks_for_nothing(item["content"]) ? item["summary"] : item["content"]);
    } else {
      item["type"].reject("message, function_call, function_call_output or reasoning");
    }
  }

  Json::Array finish() {
    close_answer();
    return std::move(messages_);
  }

 private:
  void close_answer() {
    Json answer = Json::Object{{"role", "assistant"},
                               {"content", std::exchange(text_, {})},
                               {"reasoning_content", std::exchange(thinking_, {})},
                               {"tool_calls", std::exchange(calls_, {})}};
    if (std::exchange(is_answering_, false)) messages_.push_back(std::move(answer));
  }

  Json::Array messages_;
  bool is_answering_ = false;
  std::string text_;
  std::string thinking_;
  Json::Array calls_;
};

Json::Array translate_input(const JsonField& json) {
  InputReader reader;
  if (!asks_for_nothing(json["instructions"]))
    reader.add_message("system", json["instructions"].string());
  const JsonField input = json["input"];
  if (!input.is<Json::Array>()) {
    reader.add_message("user", input.string());
  } else {
    if (input.array().empty()) input.reject("at least one item");
    for (const JsonField& item : input.items()) reader.add(item);
  }
  return reader.finish();
}

Json::Array translate_tools(const JsonField& given, Echo& echo) {
  Json::Array tools;
  const auto add = [&](const JsonField& tool, const std::string& name) {
    if (tool["type"].string() != "function") {
      tool["type"].reject(
          "\"function\", since this server runs no tools itself; switch this one off in the "
          "client");
    }
    tools.push_back(function_tool(tool, name, "parameters"));
  };
  for (const JsonField& tool : given.items()) {
    if (tool["type"].string() != "namespace") {
      add(tool, tool["name"].string(""));
      continue;
    }
    for (const JsonField& inner : tool["tools"].items()) {
      const std::string name = full_name(tool["name"], inner["name"]);
      add(inner, name);
      echo.nested_tools[name] = {{"namespace", tool["name"].string()},
                                 {"name", inner["name"].string()}};
    }
  }
  return tools;
}

Json translate(const JsonField& json, Echo& echo) {
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    refuse_field(json, key, "it stores nothing, so send the whole conversation as `input`");
  }
  refuse_field(json, "background");
  if (json["top_logprobs"].present() && json["top_logprobs"].number() != 0)
    refuse_field(json, "top_logprobs");
  for (const JsonField& extra : json["include"].items()) {
    if (extra.string().ends_with("logprobs"))
      extra.reject("no log-probabilities, which only chat completions have");
  }
  echo.settings = members_of(
      json, {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls", "reasoning",
             "temperature", "text", "tool_choice", "tools", "top_p", "truncation"});
  expect_one_plain_answer(json);
  Json translated = members_but(json, {"input", "instructions", "text", "tools"});
  const JsonField format = json["text"]["format"];
  if (format.present()) translated.set("response_format", format.object());
  translated.set("tools", translate_tools(json["tools"], echo));
  translated.set("messages", translate_input(json));
  return translated;
}

/// Such an error is about a field that the client never sent.
[[noreturn]] void rename_field(const ApiError& error) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"messages", "input"}, {"response_format", "text.format"}};
  for (const auto& [theirs, ours] : kNames) {
    if (error.param() != theirs) continue;
    std::string message = error.what();
    if (message.starts_with(theirs)) message.replace(0, theirs.size(), ours);
    throw ApiError(error.status(), message, std::string(ours.substr(0, ours.find('.'))),
                   error.code());
  }
  throw error;
}

}  // namespace

void create(Call& call) {
  Echo echo;
  MemoryBudget::Lease echoed(*call.services().budget);
  call.read([&](Json& body) {
    const JsonField json(body);
    const ServedModel& served = call.use_model(body);
    Json translated = translate(json, echo);
    constexpr size_t kBytesAsJson = 8;
    echoed.cover(kBytesAsJson * echo.settings.dump().size());
    const bool truncates = json["truncation"].string("disabled") == "auto";
    try {
      call.submit(read_chat(translated, served,
                            truncates ? Overflow::loses_oldest_turns : Overflow::refused));
    } catch (const ApiError& error) {
      rename_field(error);
    }
  });
  call.answer(ResponseReply(call, echo));
}

}  // namespace lacuna::responses
