// Reads the three forms of Tensorbit's format. Only headers are touched, never weights.
#pragma once

#include "formats/archive.h"

namespace lacuna {

/// A .tbm file in memory, which must outlive the result.
Archive read_tbm(Bytes file);

Archive read_tbm_file(const std::filesystem::path& path);

/// A manifest.json and the .tb files that it lists.
Archive read_manifest(const std::filesystem::path& path);

/// One .tb file. The tensor is named after the file, and has no shape.
Archive read_tb_file(const std::filesystem::path& path);

}  // namespace lacuna
