// tb-run's --mock: a random model, written, run and removed.
#include <algorithm>
#include <random>

#include "engine/compress/random_model.h"
#include "engine/families/family.h"
#include "formats/base/os.h"
#include "formats/base/paths.h"
#include "tools/cli/inputs.h"

namespace lacuna {

void run_mock(RunArguments arguments, const MockArguments& mock) {
  const Json config = Json::Object{{"model_type", "llama"},
                                   {"hidden_size", mock.hidden},
                                   {"intermediate_size", mock.intermediate},
                                   {"num_hidden_layers", mock.layers},
                                   {"num_attention_heads", 4},
                                   {"num_key_value_heads", 2},
                                   {"head_dim", std::clamp<size_t>(mock.hidden / 8 * 2, 2, 128)},
                                   {"vocab_size", mock.vocabulary},
                                   {"max_position_embeddings", mock.context},
                                   {"rms_norm_eps", 1e-5}};
  const std::filesystem::path folder =
      mock.folder.empty() ? std::filesystem::temp_directory_path() : to_path(mock.folder);
  const auto path = folder / concat("lacuna-mock-", std::random_device()(), ".tbm");
  write_random_model({.spec = read_spec(JsonField(config)), .pattern = {2, 4}}, path);
  arguments.model.name = std::filesystem::absolute(path).string();
  // The mapping outlives the name, so not even a kill leaves the file behind.
  const Model model = [&] {
    const auto remove = [](const os::Path* file) { os::remove_file(*file); };
    const std::unique_ptr<const os::Path, decltype(remove)> remover(&path, remove);
    return open_model(arguments.model);
  }();
  if (model.tokenize(arguments.text.prompt.value_or("")).empty()) arguments.text.prompt = "a";
  run_with(model, arguments);
}

}  // namespace lacuna
