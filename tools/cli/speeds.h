// How fast a model runs here, and how fast this machine could be at best.
#pragma once

#include "engine/load/loaded_model.h"
#include "tools/cli/commands.h"

namespace lacuna {

/// All are for each second.
struct Speeds {
  double prefill_tokens;
  double prefill_multiply_adds;
  double peak_multiply_adds;
  double decode_tokens;
  double sampled_tokens;
  double decode_bytes;
  double memory_bytes;
  const char* isa;
  size_t threads;
  size_t decode_threads;
};

Speeds measure_speeds(const LoadedModel& model, const BenchArguments& arguments);

}  // namespace lacuna
