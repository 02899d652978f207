// The models that Ollama has on this disk. They are read in place, and nothing there is written.
#pragma once

#include <filesystem>
#include <optional>

#include "formats/base/json.h"

namespace lacuna {

/// What a Modelfile adds to the weights.
struct Modelfile {
  std::string system = {};
  Json::Array messages = {};  ///< Each has a `role` and a `content`. They go before a chat.
  Json parameters = {};       ///< For `read_ollama_options`. Null if there are none.
  std::string go_template = {};
  std::string license = {};
};

struct OllamaModel {
  std::string name;  ///< As `ollama list` prints it, such as llama3.2:latest.
  std::filesystem::path manifest;
  std::string digest = {};  ///< The manifest's.
  uint64_t bytes = 0;       ///< Of all its layers.
  Json config = {};         ///< Its `model_family`, `model_type`, `file_type` and so on.
  std::filesystem::path weights = {};
  std::optional<std::filesystem::path> adapter = std::nullopt;
  Modelfile modelfile = {};
};

/// The names of its models, sorted. None if there is no store.
std::vector<std::string> list_ollama_names();

/// None unless the store has that name, whose tag may be left out, in any case of letters. No text
/// leads out of the store. It reads only small files, and throws if one is damaged, or if the model
/// has no GGUF file.
std::optional<OllamaModel> find_ollama_model(std::string_view name);

/// For the end of a message about a name that was not found: "; " and why a store cannot be read.
/// Mostly empty. It is no error by itself, since the name may be of a model elsewhere.
std::string note_on_unread_store();

/// The chat's own system prompt or else the Modelfile's, then the Modelfile's messages, and then
/// the rest of the chat. Ollama's templates put the system prompt first too.
Json::Array with_modelfile(const Modelfile& modelfile, Json::Array messages);

/// For `lacuna_model_options.chat_template`: none if the GGUF file has its own, or else the known
/// format that Ollama's stands for. None for a base model too. For a format that is not known, a
/// template that refuses every chat, and says why.
std::optional<std::string> chat_template_for(const OllamaModel& model);

}  // namespace lacuna
