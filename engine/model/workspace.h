#pragma once

#include "engine/model/runner.h"

namespace lacuna {

/// Half of a pass, so that prompts still find room beside them.
constexpr size_t kMaxSequences = Runner::kMaxRows / 2;
/// The tokens that speculation may add to one pass, for all its sequences together.
constexpr size_t kMaxDraftTokens = 7;

/// How much a workspace holds.
struct Capacity {
  size_t context;
  size_t sequences;
  KvType cache_type;
};

/// All that one model takes from an arena in order to run.
struct Workspace {
  Workspace(const ModelSpec& spec, const Decoder& decoder, const OutlierChannels* outlier_channels,
            Capacity capacity, Backend& backend, Arena& arena);

  Runner runner;
  std::vector<Sequence> sequences;
  float* logits;  ///< A row for each sequence, and for kMaxDraftTokens more.
};

/// A workspace's private memory, with all its caches full.
uint64_t memory_needed(const ModelSpec& spec, Capacity capacity, Backend& backend);

}  // namespace lacuna
