#pragma once

#include <map>

#include "engine/compress/plan.h"
#include "engine/load/checkpoint.h"
#include "engine/text/text_files.h"

namespace lacuna {

/// Tensors that were made elsewhere, to be written in place of the checkpoint's.
using Replacements = std::map<std::string, Tensor, std::less<>>;

/// Throws if writing `output` would destroy a part of a model.
void protect_sources(const std::vector<std::filesystem::path>& sources,
                     const std::filesystem::path& output);

/// Throws for a damaged blob, which must not come out with a fresh checksum.
void expect_undamaged(const Source& source);

/// Writes a .tbm file, holding one tensor in memory at a time. It appears whole or not at all.
void write_model(const Checkpoint& checkpoint, const TextFiles& text, const Recipe& recipe,
                 const std::filesystem::path& output, ThreadPool& pool,
                 const Reporter& reporter = {}, const Replacements& replacements = {});

}  // namespace lacuna
