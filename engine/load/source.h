// Finds out what a path holds, and reads its tensors.
#pragma once

#include "formats/archive.h"

namespace lacuna {

struct Source {
  std::string name;  ///< For messages.
  Archive archive;
  /// Where config.json and the tokenizer's files may be. None for a model in memory.
  std::optional<std::filesystem::path> folder = std::nullopt;
  std::vector<std::string> warnings = {};  ///< Of what was there, and was not taken.

  /// A file of that folder, if it exists.
  [[nodiscard]] std::optional<std::filesystem::path> find_beside(std::string_view file) const;
};

/// Opens a .tbm or .tb file, a safetensors file, or a folder: one with manifest.json, a Hugging
/// Face model, model.tbm, .tb files named after their tensors, or shard folders of those kinds.
Source open_source(const std::filesystem::path& path);

/// For a model.safetensors beside a whole set of shards, which `place` has.
std::string unused_shards_warning(std::string_view place);

/// Opens the parts of one model, as if they had been merged.
Source open_shards(const std::vector<std::filesystem::path>& paths);

/// A .tbm file in memory, which must outlive the result.
Source open_source(Bytes file);

}  // namespace lacuna
