// GGUF files that have been repacked, kept as .tbm files that later starts map.
#pragma once

#include "engine/load/source.h"
#include "formats/base/reporter.h"

namespace lacuna {

/// Where a cache folder has the copy of a GGUF file, whether it exists or not.
std::filesystem::path repacked_path(const std::filesystem::path& gguf,
                                    const std::filesystem::path& cache_folder);

/// The copy, which is made if it is missing, damaged or out of date. A file that runs as it is gets
/// none. If the copy cannot be written, this warns, and gives the GGUF file's own archive.
Archive open_repacked(const std::filesystem::path& gguf, const std::filesystem::path& cache_folder,
                      const Reporter& reporter);

}  // namespace lacuna
