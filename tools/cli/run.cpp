#include "formats/base/text_file.h"
#include "tools/cli/inputs.h"
#include "tools/cli/speed_line.h"

namespace lacuna {
namespace {

std::string read_prompt(const TextArguments& text) {
  if (text.prompt) return *text.prompt;
  // Editors and `echo` end a text with a line end that is no part of it.
  std::string prompt = with_plain_line_ends(read_exact_text(text));
  if (prompt.ends_with('\n')) prompt.pop_back();
  return prompt;
}

}  // namespace

void run_with(const Model& model, const RunArguments& arguments) {
  const std::string prompt = read_prompt(arguments.text);
  Session session(model, session_options(arguments.model));
  GenerateOptions options = arguments.generation;
  options.receive = [](const lacuna_piece& piece) { print({piece.text, piece.text_size}); };
  std::vector<Message> messages;
  if (arguments.system) messages.push_back({"system", *arguments.system});
  messages.push_back({"user", prompt});
  const Answer answer =
      arguments.is_chat ? session.chat(messages, options) : session.generate_text(prompt, options);
  print("\n");
  if (answer.finish == LACUNA_FINISH_CONTEXT_FULL) {
    warn(concat("the context of ", session.info().context, " tokens is full; see --context"));
  }
  note(speed_line(answer, session));
}

void run(const RunArguments& arguments) { run_with(open_model(arguments.model), arguments); }

}  // namespace lacuna
