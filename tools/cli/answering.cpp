#include "tools/cli/answering.h"

#include <algorithm>
#include <utility>

#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"

namespace lacuna {
namespace {

template <class Make>
Form constraint_of_file(const std::string& path, const Make& make) {
  try {
    return make();
  } catch (const Exception& error) {
    throw Exception(error.status(), concat(path, ": ", error.what()).c_str());
  }
}

}  // namespace

AnswerFlags::AnswerFlags(const Model& model, const ConstraintArguments& arguments) {
  if (const OptionalText& path = arguments.schema_file) {
    Json schema = Json::parse_file(to_path(*path));
    text_constraint_ =
        constraint_of_file(*path, [&] { return model.form_from_schema(schema.dump()); });
    request_.set("json_schema", std::move(schema));
  }
  if (const OptionalText& path = arguments.grammar_file) {
    std::string grammar = read_text_file(to_path(*path));
    text_constraint_ = constraint_of_file(*path, [&] { return model.form_from_grammar(grammar); });
    request_.set("grammar", std::move(grammar));
  }
  if (arguments.thinking_budget) request_.set("thinking_budget_tokens", *arguments.thinking_budget);
  if (arguments.forbids_thinking) request_.set("thinking_budget_tokens", 0);
}

std::string AnswerFlags::chat_request(const std::vector<Message>& messages) const {
  Json::Array list;
  for (const auto& [role, content] : messages) {
    list.emplace_back(Json::Object{{"role", role}, {"content", content}});
  }
  Json request = request_;
  request.set("messages", std::move(list));
  return request.dump();
}

void AnswerFlags::set_thinking(const Json& wish) {
  request_.set("think", wish);
  const JsonField budget = JsonField(request_)["thinking_budget_tokens"];
  if (budget.present() && budget.number() == 0) request_.set("thinking_budget_tokens", Json());
}

void AnswerFlags::ask_for_json(const Model& model) {
  Json schema = Json::Object{{"type", "object"}};
  Form form = model.form_from_schema(schema.dump());
  ask_for_any_text();
  text_constraint_ = std::move(form);
  request_.set("json_schema", std::move(schema));
}

void AnswerFlags::ask_for_any_text() {
  text_constraint_ = {};
  for (const char* key : {"json_schema", "grammar"}) request_.set(key, Json());
}

std::vector<Message> begun_by_modelfile(Modelfile modelfile, std::vector<Message> chat) {
  auto turn = std::ranges::find_if(chat, [](const Message& own) { return own.role != "system"; });
  if (turn != chat.begin()) modelfile.system.clear();
  for (const Json& json : with_modelfile(modelfile, {})) {
    const JsonField message(json);
    turn = chat.insert(turn, {message["role"].string(), message["content"].string()}) + 1;
  }
  return chat;
}

Answer print_answer(GenerateOptions options,
                    const std::function<Answer(const GenerateOptions&)>& generate) {
  std::optional<ProgressBar> reading(std::in_place, "Reading the prompt");
  options.show_progress = [&](size_t done, size_t total) {
    if (reading) reading->reach(static_cast<double>(done), static_cast<double>(total));
  };
  options.receive = [&, is_thinking = false](const lacuna_piece& piece) mutable {
    reading.reset();
    const std::string_view text(piece.text, piece.text_size);
    if (text.empty()) return;
    const bool was_thinking = std::exchange(is_thinking, piece.kind == LACUNA_PIECE_THINKING);
    if (is_thinking) return print_aside(concat(was_thinking ? "" : "[thinking] ", text));
    if (was_thinking) print_aside("\n\n");
    print(text);
  };
  Answer answer = generate(options);
  reading.reset();
  print("\n");
  return answer;
}

void expect_whole(const Answer& answer) {
  if (answer.finish == LACUNA_FINISH_STOP) return;
  fail(ErrorKind::invalid_argument,
       "the answer was cut short, so it does not fit the schema or grammar; see ",
       answer.finish == LACUNA_FINISH_CONTEXT_FULL ? "--context" : "-n and --stop");
}

}  // namespace lacuna
