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
  const KeyBases* bases = nullptr;  ///< As CacheLimits has them.
  uint64_t page_budget =
      UINT64_MAX;  ///< In bytes, for all the sequences. It holds one that is full.
};

/// All that one model needs in order to run.
struct Workspace {
  Workspace(const ModelSpec& spec, const Decoder& decoder, Capacity capacity, Backend& backend,
            Arena& arena);

  Runner runner;
  PagePool pages;
  std::vector<Sequence> sequences;
  float* logits;  ///< A row for each sequence, and for kMaxDraftTokens more.
};

/// A workspace's private memory.
struct Footprint {
  uint64_t fixed;
  uint64_t of_sequence;  ///< The pages of a full context.
};
Footprint footprint_of(const ModelSpec& spec, Capacity capacity, Backend& backend);

/// With all its sequences full.
uint64_t memory_needed(const ModelSpec& spec, Capacity capacity, Backend& backend);

}  // namespace lacuna
