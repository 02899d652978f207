#include "engine/model/workspace.h"

namespace lacuna {

Workspace::Workspace(const ModelSpec& spec, const Decoder& decoder, Capacity capacity,
                     Backend& backend, Arena& arena)
    : runner(spec, decoder,
             {.rows = std::min(capacity.context * capacity.sequences, Runner::kMaxRows),
              .context = capacity.context},
             backend, arena),
      logits(arena.take<float>(uint64_t{capacity.sequences + kMaxDraftTokens} * spec.vocabulary)) {
  const CacheLimits limits{capacity.cache_type, capacity.context, Runner::kMaxRows, capacity.bases};
  sequences.reserve(capacity.sequences);
  while (sequences.size() < capacity.sequences) {
    sequences.emplace_back(decoder.needs.cache, limits, pages, arena);
  }
}

Footprint footprint_of(const ModelSpec& spec, Capacity capacity, Backend& backend) {
  Arena arena(Arena::Mode::measure);
  const Decoder outline(spec);
  const Workspace measured(spec, outline, capacity, backend, arena);
  return {arena.bytes(), measured.sequences.front().most_bytes()};
}

uint64_t memory_needed(const ModelSpec& spec, Capacity capacity, Backend& backend) {
  const Footprint footprint = footprint_of(spec, capacity, backend);
  return footprint.fixed + capacity.sequences * footprint.of_sequence;
}

}  // namespace lacuna
