#include "formats/base/ascii.h"
#include "formats/base/text_file.h"
#include "tools/cli/answering.h"
#include "tools/cli/inputs.h"
#include "tools/cli/speed_line.h"
#include "tools/system/system.h"

namespace lacuna {
namespace {

bool is_turn(const RunArguments& arguments) { return arguments.is_chat || arguments.question; }

bool reads_stdin(const RunArguments& arguments) {
  if (arguments.text.file) return *arguments.text.file == "-";
  return arguments.question ? sys::is_stdin_piped() : !arguments.text.prompt;
}

/// A text that no tokenizer could fit into the context is not even read to its end.
std::string read_attachment(const std::string& path, size_t context) try {
  constexpr uint64_t kMostBytesPerToken = 1024;
  const auto limit = std::clamp<uint64_t>(context * kMostBytesPerToken, 4 << 20, kMaxTextFileBytes);
  return with_plain_line_ends(read_users_file(path, static_cast<size_t>(limit)));
} catch (const Error& error) {
  if (error.kind() != ErrorKind::unsupported) throw;
  fail(error.kind(), error.what(), " for a context of ", context, " tokens; see --context");
}

/// The question or the text of -p, then an empty line, then the file or stdin.
std::string read_prompt(const RunArguments& arguments, const Session& session) {
  const OptionalText& start = arguments.question ? arguments.question : arguments.text.prompt;
  if (start) warn_unless_utf8(*start, "the prompt", warn);
  if (!arguments.text.file && !reads_stdin(arguments)) return start.value_or("");
  std::string prompt = read_attachment(arguments.text.file.value_or("-"), session.info().context);
  // Editors and `echo` end a text with a line end that is no part of it.
  if (prompt.ends_with('\n')) prompt.pop_back();
  if (prompt.empty() && arguments.text.file) warn(concat(quote(*arguments.text.file), " is empty"));
  if (start && !start->empty()) prompt.insert(0, prompt.empty() ? *start : *start + "\n\n");
  return prompt;
}

/// Nothing if the model can chat.
std::optional<Exception> why_no_chat(const Model& model) {
  try {
    std::ignore = model.render_chat({{"user", "Hello"}});
    return std::nullopt;
  } catch (const Exception& error) {
    return error;
  }
}

Answer ask(const Model& model, Session& session, const RunArguments& arguments,
           const Modelfile& modelfile, const AnswerFlags& flags, const GenerateOptions& options) {
  if (const auto error = arguments.question ? why_no_chat(model) : std::nullopt;
      error && error->status() == LACUNA_UNSUPPORTED) {
    fail(ErrorKind::unsupported, error->what(), "; to continue a text, give it with -p");
  }
  std::vector<Message> messages;
  if (arguments.system) messages.push_back({"system", *arguments.system});
  messages.push_back({"user", read_prompt(arguments, session)});
  return print_answer(options, [&](const GenerateOptions& shown) {
    return session.respond(flags.chat_request(begun_by_modelfile(modelfile, messages)), shown);
  });
}

Answer continue_text(Session& session, const RunArguments& arguments,
                     const GenerateOptions& options) {
  const std::string prompt = read_prompt(arguments, session);
  return print_answer(
      options, [&](const GenerateOptions& shown) { return session.generate_text(prompt, shown); });
}

void advise(const Model& model, const Modelfile& modelfile, const RunArguments& arguments,
            const Answer& answer) {
  if (!reads_stdin(arguments) && sys::is_text_waiting_on_stdin()) {
    warn(concat("the text on standard input was not read; to add it to a question, use: ... | ",
                "lacuna run MODEL \"question\", ",
                arguments.text.file ? "without -f" : "or pass -f -"));
  }
  const bool is_empty = answer.finish == LACUNA_FINISH_STOP && trimmed(answer.text).empty();
  if (is_empty && !is_turn(arguments) && !why_no_chat(model)) {
    note(
        "Hint: the model took the text as finished. It is a chat model, so to ask it something, "
        "add --chat, or use: lacuna run MODEL \"question\"");
  }
  if (answer.finish == LACUNA_FINISH_LENGTH && !arguments.sampling.max_tokens) {
    warn(modelfile.parameters.find("num_predict") != nullptr
             ? "the answer ended at the num_predict of the Modelfile; see -n"
             : "the answer ended at the max_new_tokens of the model's generation_config.json; see "
               "-n");
  }
}

}  // namespace

void run_with(const Model& model, const RunArguments& arguments) {
  const Modelfile modelfile = find_modelfile(arguments.model.name);
  GenerateOptions options = generate_options(model, modelfile, arguments.sampling);
  const AnswerFlags flags(model, arguments.constraint);
  options.answer_form = flags.text_constraint();
  Session session = open_session(model, arguments.model);
  const Answer answer = is_turn(arguments)
                            ? ask(model, session, arguments, modelfile, flags, options)
                            : continue_text(session, arguments, options);
  if (flags.text_constraint()) expect_whole(answer);
  if (answer.finish == LACUNA_FINISH_CONTEXT_FULL) {
    warn(concat("the context of ", session.info().context, " tokens is full; see --context"));
  }
  if (arguments.gives_advice) advise(model, modelfile, arguments, answer);
  note(speed_line(answer, session, arguments.model.draft.has_value()));
}

void run(const RunArguments& arguments) {
  run_with(open_model(arguments.model, is_turn(arguments) ? Use::chat : Use::text), arguments);
}

}  // namespace lacuna
