// Gathers what a model's files say about text embeddings into one object, which a .tbm file keeps.
// Nothing is judged here, so that a fault or an unknown module spoils only embeddings.
#pragma once

#include <filesystem>

#include "formats/base/json_field.h"

namespace lacuna {

// The files of sentence-transformers. They are also the keys of that object.
constexpr const char* kModulesFile = "modules.json";
constexpr const char* kTransformerFile = "sentence_bert_config.json";
constexpr const char* kPromptsFile = "config_sentence_transformers.json";

/// Whether an entry of modules.json is sentence-transformers' own class of that name.
bool is_module(const JsonField& entry, std::string_view name);

/// The config of the pooling module, within the model's folder. Empty if there is no such module.
std::string pooling_file(const JsonField& modules);

/// Null if the folder says nothing about embeddings.
Json read_embedding_files(const std::filesystem::path& folder);

/// The same for the metadata of a GGUF file.
Json read_gguf_pooling(const JsonField& metadata);

}  // namespace lacuna
