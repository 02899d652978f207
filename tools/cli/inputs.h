// From the command line's words to models, options and texts.
#pragma once

#include <filesystem>

#include "formats/base/text_file.h"
#include "tools/cli/commands.h"
#include "tools/hub/conversions.h"
#include "tools/hub/ollama_store.h"

namespace lacuna {

/// What a command wants of a model that it names on the hub.
enum class Use {
  text,         ///< It must have a tokenizer, unless --tokenizer names one.
  chat,         ///< And a chat template.
  weights,      ///< It needs neither.
  verification  ///< Nor here, and all that the cache has of it is checked anew.
};

/// What a name means in Ollama's store, unless it is a path or Lacuna's own cache has it.
std::optional<OllamaModel> find_in_store(const std::string& name);
/// Empty for a model from elsewhere. A parameter that cannot be followed is left out with a
/// warning.
Modelfile find_modelfile(const std::string& name);
/// What takes the place of the model's own chat template, if anything does.
OptionalText find_chat_template(const ModelArguments& arguments);

/// A path; for a hub name, its type's file or else its int8 conversion, which are made once.
ModelFiles find_model(const ModelArguments& arguments, Use use);
/// The same, but a hub name without a type means its download.
ModelFiles find_source(const ModelArguments& arguments);

/// The last part of its path or hub name.
std::string short_name(const ModelArguments& arguments);

/// What lacuna_model_open takes.
struct ModelPlaces {
  std::string path;
  OptionalText adapter_path;
  OptionalText cache_folder;
  OptionalText chat_template = std::nullopt;
};
/// Fetches, converts or repacks whatever the model still needs.
ModelPlaces locate_model(const ModelArguments& arguments, Use use);

Model open_model(const ModelArguments& arguments, Use use = Use::text);
/// They point into `arguments`, and keep its draft model open.
struct SessionSettings : SessionOptions {
  explicit SessionSettings(const ModelArguments& arguments);

  OptionalText prompt_folder;
  std::optional<Model> open_draft;
};
Session open_session(const Model& model, const ModelArguments& arguments);
/// The flags outrank the model's defaults.
GenerateOptions generate_options(const Model& model, const SamplingArguments& flags);
/// A Modelfile's parameters rank between the two.
GenerateOptions generate_options(const Model& model, const Modelfile& modelfile,
                                 const SamplingArguments& flags);

/// Refuses to replace a file that holds something, unless it begins with `signature`, as an earlier
/// result does.
void protect_other_file(const std::filesystem::path& output, std::string_view signature,
                        std::string_view kind);

enum class Content { text, any };

/// "-" is stdin. Line ends stay as they are. Refuses what is no text, and warns of one that is not
/// UTF-8.
std::string read_users_file(const std::string& path, size_t max_bytes = kMaxTextFileBytes,
                            Content content = Content::text);

}  // namespace lacuna
