// Finds out what a path holds, and reads its tensors.
#pragma once

#include "engine/load/read_text_files.h"
#include "formats/base/reporter.h"

namespace lacuna {

struct Source {
  std::string name;  ///< For messages.
  Archive archive;
  /// Where config.json and the tokenizer's files may be. None for a model in memory.
  std::optional<std::filesystem::path> folder = std::nullopt;
  std::vector<std::string> warnings = {};  ///< Of what was there, and was not taken.
  std::optional<std::filesystem::path> adapter = std::nullopt;  ///< One to merge.

  /// A file of that folder, if it exists.
  [[nodiscard]] std::optional<std::filesystem::path> find_beside(std::string_view file) const;
  /// The caller's own tokenizer and config outrank the source's.
  [[nodiscard]] TextPlaces text_places(
      std::optional<std::filesystem::path> tokenizer = std::nullopt,
      std::optional<std::filesystem::path> config = std::nullopt) const;
};

struct SourceOptions {
  std::optional<std::filesystem::path> adapter = std::nullopt;  ///< Outranks one in the folder.
  /// Keeps repacked GGUF files. Without it, their tensors are made in memory.
  std::optional<std::filesystem::path> cache_folder = std::nullopt;
  Reporter reporter = {};  ///< Of the repacking.
};

/// Opens a .tbm, .tb, .gguf or safetensors file, or a folder: one with manifest.json, a Hugging
/// Face model, an adapter whose base is a path, one GGUF model, model.tbm, .tb files named after
/// their tensors, or shard folders of those kinds.
Source open_source(const std::filesystem::path& path, const SourceOptions& options = {});

/// For a folder whose only language model is in GGUF, that file. Any other path stays as it is.
std::filesystem::path model_file_in(const std::filesystem::path& path);

/// Whether a folder has an adapter, and no weights that it could be merged into. A .tbm file there
/// is most likely a conversion of the adapter as it once was.
bool has_only_adapter(const std::filesystem::path& folder);

/// For a model.safetensors beside a whole set of shards, which `place` has.
std::string unused_shards_warning(std::string_view place);

/// Opens the parts of one model, as if they had been merged.
Source open_shards(const std::vector<std::filesystem::path>& paths,
                   const SourceOptions& options = {});

/// A .tbm or GGUF file in memory, which must outlive the result.
Source open_source(Bytes file);

}  // namespace lacuna
