#include "engine/cache/saved_session.h"

#include <algorithm>

#include "formats/base/checksum.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr std::array<char, 4> kStateMagic{'L', 'C', 'S', 'T'};
/// It has every position of every layer, no high bytes, and a weaker fingerprint.
constexpr uint32_t kFirstVersion = 1;
/// It differs from version 2 only in its fingerprint.
constexpr uint32_t kVersion = 3;

struct Header {
  std::array<char, 4> magic;
  uint32_t version;
  uint64_t fingerprint;
  uint32_t cache_type;
  uint32_t token_count;
};
static_assert(sizeof(Header) == 24);

size_t cache_offset(const Header& header) {
  return sizeof header + header.token_count * sizeof(Token) +
         (header.version == kFirstVersion ? 0 : sizeof(uint32_t));
}

size_t saved_bytes(SegmentShape shape, uint32_t version) {
  return version == kFirstVersion ? high_bytes_offset(shape) : segment_bytes(shape);
}

/// The cache has what the positions from `earliest_restart` to the end see.
struct Extent {
  size_t tokens;
  size_t earliest_restart;
  uint32_t version = kVersion;
};

/// One segment of all the heads of a layer, and which of its positions count.
struct SavedBlock {
  LayerCache cache;
  size_t segment;
  size_t first;
  size_t end;
};

/// Calls `visit` for each block in the state, in their order, and returns their bytes.
template <class Visit>
size_t for_each_block(const KvCache& cache, Extent extent, const Visit& visit) {
  const size_t count = extent.tokens;
  size_t offset = 0;
  for (size_t base = 0; base < count; base += kSegmentPositions) {
    for (size_t layer = 0; layer < cache.layer_count(); ++layer) {
      const size_t first = first_seen(cache.layer(layer).window, extent.earliest_restart);
      if (first >= base + kSegmentPositions) continue;
      const SavedBlock block{cache.layer(layer), base / kSegmentPositions,
                             std::max(first, base) - base,
                             std::min(count - base, kSegmentPositions)};
      visit(block, offset);
      offset += block.cache.heads * saved_bytes(block.cache.shape, extent.version);
    }
  }
  return offset;
}

size_t cache_bytes(const KvCache& cache, Extent extent) {
  return for_each_block(cache, extent, [](const SavedBlock& /*block*/, size_t /*offset*/) {});
}

/// The other positions may hold text that was rewound, which must not be given away.
void write_block(const SavedBlock& block, uint8_t* target) {
  std::copy_n(block.cache.segment(0, block.segment), block.cache.block_bytes(), target);
  const std::vector<float> zeros(block.cache.shape.head_dim);
  for (size_t head = 0; head < block.cache.heads; ++head) {
    const SegmentShape shape = block.cache.shape_of(head);
    for (size_t at = 0; at < kSegmentPositions; ++at) {
      if (at >= block.first && at < block.end) continue;
      portable::kKernels.store_kv(shape, target + head * segment_bytes(shape), at, zeros.data(),
                                  zeros.data());
    }
  }
}

void read_block(const SavedBlock& block, const uint8_t* source, uint32_t version) {
  const size_t size = saved_bytes(block.cache.shape, version);
  for (size_t head = 0; head < block.cache.heads; ++head) {
    uint8_t* segment = block.cache.segment(head, block.segment);
    std::fill(std::copy_n(source + head * size, size, segment),
              segment + segment_bytes(block.cache.shape), 0);
  }
}

/// Whole segments are restored, and the last one may replace more of a ring than its tokens did.
size_t restart_after_restoring(const Sequence& sequence, Extent extent) {
  return std::max(extent.earliest_restart,
                  sequence.cache().earliest_restart(round_up(extent.tokens, kSegmentPositions)));
}

// After the KV cache, a model with recurrent layers has the positions of its snapshots, its
// current state, and those snapshots whose position is not 0.
using SnapshotPositions = RecurrentState::Positions;

/// Calls `visit(numbers, offset)` for each of those arrays, and returns the bytes of the whole.
size_t for_each_state(const RecurrentState& state, size_t tokens,
                      const SnapshotPositions& positions,
                      const std::function<void(float*, size_t)>& visit = nullptr) {
  if (state.size() == 0 || tokens == 0) return 0;
  size_t offset = sizeof positions;
  for (size_t i = 0; i <= positions.size(); ++i) {
    if (i != 0 && positions[i - 1] == 0) continue;
    if (visit) visit(i == 0 ? state.current() : state.snapshot(i - 1), offset);
    offset += state.size() * sizeof(float);
  }
  return offset;
}

uint64_t fingerprint_of(const SessionModel& model, uint32_t version, bool has_long_factors) {
  return model.fingerprint(version) + (has_long_factors && version != kFirstVersion ? 1 : 0);
}

}  // namespace

void save_session(Sequence& sequence, const SessionModel& model,
                  const std::function<uint8_t*(size_t)>& allocate) {
  const Tokens tokens = sequence.tokens();
  const Extent extent{tokens.size(), restart_after_restoring(
                                         sequence, {tokens.size(), sequence.earliest_restart()})};
  const Header header{
      kStateMagic, kVersion, fingerprint_of(model, kVersion, model.has_long_factors),
      static_cast<uint32_t>(sequence.limits().type), static_cast<uint32_t>(tokens.size())};
  const SnapshotPositions positions = sequence.state().snapshot_positions();
  const size_t cache_end = cache_offset(header) + cache_bytes(sequence.cache(), extent);
  const size_t size = cache_end + for_each_state(sequence.state(), tokens.size(), positions);
  uint8_t* state = allocate(size + sizeof(uint64_t));
  store(state, header);
  std::memcpy(state + sizeof header, tokens.data(), tokens.size_bytes());
  store(state + sizeof header + tokens.size_bytes(),
        static_cast<uint32_t>(extent.earliest_restart));
  for_each_block(sequence.cache(), extent, [&](const SavedBlock& block, size_t offset) {
    write_block(block, state + cache_offset(header) + offset);
  });
  if (size != cache_end) store(state + cache_end, positions);
  for_each_state(
      sequence.state(), tokens.size(), positions, [&](const float* numbers, size_t offset) {
        std::memcpy(state + cache_end + offset, numbers, sequence.state().size() * sizeof(float));
      });
  store(state + size, checksum_of({state, size}));
}

void restore_session(Sequence& sequence, const SessionModel& model, Bytes state) {
  if (state.size() < sizeof(Header) + sizeof(uint64_t) ||
      load<Header>(state.data()).magic != kStateMagic) {
    fail(ErrorKind::malformed, "these bytes are not a saved session");
  }
  const auto header = load<Header>(state.data());
  if (header.version < kFirstVersion || header.version > kVersion) {
    fail(ErrorKind::unsupported, "the saved session has version ", header.version,
         "; a newer Lacuna may read it");
  }
  const Bytes checked = state.first(state.size() - sizeof(uint64_t));
  const Bytes body = checked.subspan(sizeof header);
  if (checksum_of(checked) != load<uint64_t>(&state[checked.size()]) ||
      header.token_count > body.size() / sizeof(Token) || cache_offset(header) > checked.size()) {
    fail(ErrorKind::malformed, "the saved session is damaged or truncated: its checksum is wrong");
  }
  const bool is_first = header.version == kFirstVersion;
  const auto has_fingerprint = [&](bool has_long_factors) {
    return header.fingerprint == fingerprint_of(model, header.version, has_long_factors);
  };
  const bool has_other_factors = !has_fingerprint(model.has_long_factors);
  if (has_other_factors && !has_fingerprint(!model.has_long_factors)) {
    fail(ErrorKind::invalid_argument,
         "the session was saved with another model: its weights or its config differ");
  }
  if (header.cache_type != static_cast<uint32_t>(sequence.limits().type)) {
    fail(ErrorKind::invalid_argument, "the session was saved with another type of KV cache");
  }
  if (header.token_count > sequence.limits().context) {
    fail(ErrorKind::context_full, "the saved session has ", header.token_count,
         " tokens, but the context holds ", sequence.limits().context, "; raise `context`");
  }
  std::vector<Token> tokens(header.token_count);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = load<Token>(&body[i * sizeof(Token)]);
  sequence.check(tokens, 0);
  if (has_other_factors) {
    sequence.rewind(0);
    return sequence.append(tokens);
  }
  Extent extent{tokens.size(), 0, header.version};
  if (!is_first) {
    extent.earliest_restart = load<uint32_t>(&body[tokens.size() * sizeof(Token)]);
  }
  const Bytes cache = checked.subspan(cache_offset(header));
  const size_t kv_bytes = cache_bytes(sequence.cache(), extent);
  RecurrentState& recurrent = sequence.state();
  SnapshotPositions positions{};
  if (fits(kv_bytes, sizeof positions, cache.size())) {
    positions = load<SnapshotPositions>(&cache[kv_bytes]);
  }
  const size_t expected = kv_bytes + for_each_state(recurrent, tokens.size(), positions);
  if (cache.size() != expected) {
    fail(ErrorKind::malformed, "expected a cache of ", expected, " bytes, found ", cache.size());
  }
  if (std::max<size_t>(extent.earliest_restart, std::ranges::max(positions)) > extent.tokens) {
    fail(ErrorKind::malformed,
         "the saved session's windows or snapshots start after its last token");
  }

  for_each_block(sequence.cache(), extent, [&](const SavedBlock& block, size_t offset) {
    read_block(block, &cache[offset], header.version);
  });
  for_each_state(recurrent, tokens.size(), positions, [&](float* numbers, size_t offset) {
    std::memcpy(numbers, &cache[kv_bytes + offset], recurrent.size() * sizeof(float));
  });
  recurrent.adopt(tokens.size(), positions);
  sequence.adopt(tokens, restart_after_restoring(sequence, extent));
}

}  // namespace lacuna
