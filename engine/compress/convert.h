#pragma once

#include "engine/compress/encodings.h"
#include "engine/load/checkpoint.h"
#include "engine/load/read_text_files.h"

namespace lacuna {

/// Gives a tensor as it is to be written, or nothing if the recipe alone tells that.
using TensorMaker = std::function<std::optional<PackedTensor>(const ModelTensor& tensor)>;

/// The checkpoint's spec, but tied if its head only repeats the embedding.
ModelSpec written_spec(const Checkpoint& checkpoint);

/// Throws if writing `output` would destroy a part of a model.
/// If it `is_forced`, only a file beside them is suspected of being a part of them.
void protect_sources(const std::vector<std::filesystem::path>& sources,
                     const std::filesystem::path& output, bool is_forced = false);

/// Throws for a damaged blob, which must not come out with a fresh checksum.
void expect_undamaged(const Source& source);

/// Writes a .tbm file, holding one tensor in memory at a time. It appears whole or not at all.
void write_model(const Checkpoint& checkpoint, const TextFiles& text, const Recipe& recipe,
                 const std::filesystem::path& output, ThreadPool& pool,
                 const Reporter& reporter = {}, const TensorMaker& make = nullptr);

/// The size of the file that `write_model` would write, if its tensors had these encodings.
uint64_t file_bytes(const Checkpoint& checkpoint, const TextFiles& text, const Recipe& recipe,
                    const std::function<Encoding(const ModelTensor&)>& encoding_of);

}  // namespace lacuna
