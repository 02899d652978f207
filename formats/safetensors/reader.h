#pragma once

#include "formats/archive.h"

namespace lacuna {

constexpr const char* kSafetensorsFile = "model.safetensors";
constexpr const char* kSafetensorsIndexFile = "model.safetensors.index.json";

/// A safetensors file in memory, which must outlive the result.
Archive read_safetensors(Bytes file);

Archive read_safetensors_file(const std::filesystem::path& path);

/// The shards that a model.safetensors.index.json lists, each once.
std::vector<std::string> shard_names(const std::filesystem::path& index_path);

/// False too if the index is missing or damaged.
bool has_all_shards(const std::filesystem::path& index_path);

/// The tensors that the index lists, each from the shard that it names.
Archive read_safetensors_shards(const std::filesystem::path& index_path);

}  // namespace lacuna
