#include "engine/model/workspace.h"

namespace lacuna {

Workspace::Workspace(const ModelSpec& spec, const Decoder& decoder,
                     const OutlierChannels* outlier_channels, Capacity capacity, Backend& backend,
                     Arena& arena)
    : runner(spec, decoder,
             {.rows = std::min(capacity.context * capacity.sequences, Runner::kMaxRows),
              .context = capacity.context},
             backend, arena),
      logits(arena.take<float>(uint64_t{capacity.sequences + kMaxDraftTokens} * spec.vocabulary)) {
  const CacheLimits limits{capacity.cache_type, capacity.context, Runner::kMaxRows,
                           outlier_channels};
  sequences.reserve(capacity.sequences);
  while (sequences.size() < capacity.sequences)
    sequences.emplace_back(decoder.needs.cache, limits, arena);
}

uint64_t memory_needed(const ModelSpec& spec, Capacity capacity, Backend& backend) {
  Arena arena(Arena::Mode::measure);
  const Decoder outline(spec);
  const Workspace measured(spec, outline, nullptr, capacity, backend, arena);
  return arena.bytes();
}

}  // namespace lacuna
