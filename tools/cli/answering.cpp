#include "tools/cli/answering.h"

#include <utility>

#include "formats/base/error.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"

namespace lacuna {
namespace {

template <class Make>
Form form_of_file(const std::string& path, const Make& make) {
  try {
    return make();
  } catch (const Exception& error) {
    throw Exception(error.status(), concat(path, ": ", error.what()).c_str());
  }
}

}  // namespace

AnswerFlags::AnswerFlags(const Model& model, const FormArguments& arguments) {
  if (const OptionalText& path = arguments.schema_file) {
    Json schema = Json::parse_file(to_path(*path));
    text_form_ = form_of_file(*path, [&] { return model.form_from_schema(schema.dump()); });
    request_.set("json_schema", std::move(schema));
  }
  if (const OptionalText& path = arguments.grammar_file) {
    std::string grammar = read_text_file(to_path(*path));
    text_form_ = form_of_file(*path, [&] { return model.form_from_grammar(grammar); });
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

std::function<void(const lacuna_piece&)> make_printer() {
  return [is_thinking = false](const lacuna_piece& piece) mutable {
    const std::string_view text(piece.text, piece.text_size);
    if (text.empty()) return;
    const bool was_thinking = std::exchange(is_thinking, piece.kind == LACUNA_PIECE_THINKING);
    if (is_thinking) return print_aside(concat(was_thinking ? "" : "[thinking] ", text));
    if (was_thinking) print_aside("\n\n");
    print(text);
  };
}

}  // namespace lacuna
