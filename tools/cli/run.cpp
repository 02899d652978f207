#include <unistd.h>

#include <random>

#include "engine/compress/random_model.h"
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

void answer_with(const Model& model, const RunArguments& arguments) {
  const std::string prompt = read_prompt(arguments.text);
  Session session = open_session(model, arguments.model);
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

}  // namespace

void run(const RunArguments& arguments) { answer_with(open_model(arguments.model), arguments); }

void run_mock(RunArguments arguments, const MockArguments& mock) {
  const ModelConfig config{.hidden_size = mock.hidden,
                           .feed_forward_size = mock.intermediate,
                           .heads = 4,
                           .kv_heads = 2,
                           .head_dim = std::clamp<size_t>(mock.hidden / 8 * 2, 2, 128),
                           .vocabulary = mock.vocabulary,
                           .trained_context = mock.context,
                           .norm_epsilon = 1e-5F,
                           .rope = {},
                           .layers = std::vector<LayerSettings>(mock.layers)};
  const std::filesystem::path folder =
      mock.folder.empty() ? std::filesystem::temp_directory_path().string() : mock.folder;
  const auto path = folder / concat("lacuna-mock-", std::random_device()(), ".tbm");
  write_random_model({.config = config, .pattern = {2, 4}}, path);
  arguments.model.name = std::filesystem::absolute(path).string();
  // The mapping outlives the name, so not even a kill leaves the file behind.
  const Model model = [&] {
    const std::unique_ptr<const char, int (*)(const char*)> remover(path.c_str(), ::unlink);
    return open_model(arguments.model);
  }();
  if (model.tokenize(arguments.text.prompt.value_or("")).empty()) arguments.text.prompt = "a";
  answer_with(model, arguments);
}

}  // namespace lacuna
