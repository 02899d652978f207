#pragma once

#include "engine/compress/compress.h"

namespace lacuna {

/// What `convert --dry-run` prints: each large tensor's type, the file's size, and the memory.
std::string describe_forecast(const Forecast& forecast, const ModelSpec& spec,
                              const InstanceOptions& options);

/// "929.0 MB", in millions of bytes as `--size` counts them.
std::string megabytes_text(uint64_t bytes);

}  // namespace lacuna
