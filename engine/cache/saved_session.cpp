#include "engine/cache/saved_session.h"

#include <algorithm>

#include "engine/cache/stored_segment.h"
#include "formats/base/checksum.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr std::array<char, 4> kStateMagic{'L', 'C', 'S', 'T'};
/// It has every position of every layer, and a weaker fingerprint.
constexpr uint32_t kFirstVersion = 1;
/// It differs from version 2 in its fingerprint, and in its int8 segments.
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

/// The cache has what the positions from `earliest_restart` to the end see.
struct Extent {
  size_t tokens;
  size_t earliest_restart;
  KvType type;
};

/// One head's segment, and which of its positions count.
struct SavedSegment {
  size_t layer;
  size_t head;
  size_t index;
  size_t first;
  size_t end;
};

/// Calls `visit(segment, offset)` for each in the state, in their order, and returns their bytes.
size_t for_each_segment(const KvCache& cache, Extent extent,
                        const std::function<void(const SavedSegment&, size_t)>& visit = nullptr) {
  size_t offset = 0;
  for (size_t base = 0; base < extent.tokens; base += kSegmentPositions) {
    for (size_t number = 0; number < cache.layer_count(); ++number) {
      LayerCache layer = cache.layer(number);
      layer.shape.type = extent.type;
      const size_t first = first_seen(layer.window, extent.earliest_restart);
      for (size_t head = 0; first < base + kSegmentPositions && head < layer.heads; ++head) {
        const SavedSegment segment{number, head, base / kSegmentPositions,
                                   std::max(first, base) - base, extent.tokens - base};
        if (visit) visit(segment, offset);
        offset += segment_bytes(layer.shape);
      }
    }
  }
  return offset;
}

// After the KV cache, a model with recurrent layers has the positions of its snapshots, its
// current state, and those snapshots whose position is not 0.
using SnapshotPositions = RecurrentState::Positions;

/// Calls `visit(numbers, offset)` for each of those arrays, and returns the bytes of the whole.
size_t for_each_state(const RecurrentState& state, size_t tokens,
                      const SnapshotPositions& positions,
                      const std::function<void(float*, size_t)>& visit = nullptr) {
  if (state.bytes() == 0 || tokens == 0) return 0;
  size_t offset = sizeof positions;
  for (size_t i = 0; i <= positions.size(); ++i) {
    if (i != 0 && positions[i - 1] == 0) continue;
    if (visit) visit(i == 0 ? state.current() : state.snapshot(i - 1), offset);
    offset += state.bytes();
  }
  return offset;
}

uint64_t fingerprint_of(const SessionModel& model, uint32_t version, bool has_long_factors) {
  return model.fingerprint(version) + (has_long_factors && version != kFirstVersion ? 1 : 0);
}

/// `saved` has all that follows the earliest restart.
Computed read_computed(Computed computed, Extent extent, Bytes saved, const Kernels& kernels) {
  const size_t kv_bytes = for_each_segment(computed.cache, extent);
  SnapshotPositions positions{};
  if (fits(kv_bytes, sizeof positions, saved.size())) {
    positions = load<SnapshotPositions>(&saved[kv_bytes]);
  }
  const size_t expected = kv_bytes + for_each_state(computed.state, extent.tokens, positions);
  if (saved.size() != expected) {
    fail(ErrorKind::malformed, "expected a cache of ", expected, " bytes, found ", saved.size());
  }
  if (std::max<size_t>(extent.earliest_restart, std::ranges::max(positions)) > extent.tokens) {
    fail(ErrorKind::malformed,
         "the saved session's windows or snapshots start after its last token");
  }

  computed.rewind(0);
  computed.cache.truncate(extent.tokens);
  for_each_segment(computed.cache, extent, [&](const SavedSegment& own, size_t offset) {
    const LayerCache layer = computed.cache.layer(own.layer);
    if (!layer.pages[own.index]) computed.cache.renew_page(layer.table, own.index);
    uint8_t* segment = layer.segment(own.head, own.index);
    if (extent.type != layer.shape.type) {
      return convert_from_fp16(kernels, &saved[offset], layer.shape_of(own.head), segment);
    }
    std::copy_n(&saved[offset], segment_bytes(layer.shape), segment);
    flip_offsets(layer.shape, segment);
  });
  computed.state.renew(extent.tokens, positions);
  for_each_state(computed.state, extent.tokens, positions, [&](float* numbers, size_t offset) {
    std::memcpy(numbers, &saved[kv_bytes + offset], computed.state.bytes());
  });
  computed.count = extent.tokens;
  computed.earliest_restart = extent.earliest_restart;
  computed.is_restored = extent.tokens != 0;
  return computed;
}

}  // namespace

void save_session(const Sequence& sequence, const SessionModel& model,
                  const std::function<uint8_t*(size_t)>& allocate) {
  const Tokens tokens = sequence.tokens();
  const Computed& computed = sequence.computed();
  const Extent extent{tokens.size(), computed.earliest_restart, sequence.limits().type};
  const Header header{kStateMagic, kVersion,
                      fingerprint_of(model, kVersion, model.has_long_factors),
                      static_cast<uint32_t>(extent.type), static_cast<uint32_t>(tokens.size())};
  const SnapshotPositions positions = computed.state.snapshot_positions();
  const size_t cache_end = cache_offset(header) + for_each_segment(computed.cache, extent);
  const size_t size = cache_end + for_each_state(computed.state, tokens.size(), positions);
  uint8_t* state = allocate(size + sizeof(uint64_t));
  store(state, header);
  std::memcpy(state + sizeof header, tokens.data(), tokens.size_bytes());
  store(state + sizeof header + tokens.size_bytes(),
        static_cast<uint32_t>(extent.earliest_restart));
  for_each_segment(computed.cache, extent, [&](const SavedSegment& own, size_t offset) {
    const LayerCache layer = computed.cache.layer(own.layer);
    uint8_t* target = state + cache_offset(header) + offset;
    std::copy_n(layer.segment(own.head, own.index), segment_bytes(layer.shape), target);
    blank_other_positions(model.kernels, layer.shape_of(own.head), target, own.first, own.end);
    flip_offsets(layer.shape, target);
  });
  if (size != cache_end) store(state + cache_end, positions);
  for_each_state(computed.state, tokens.size(), positions,
                 [&](const float* numbers, size_t offset) {
                   std::memcpy(state + cache_end + offset, numbers, computed.state.bytes());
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
  if (header.cache_type >= std::size(kKvTypes)) {
    fail(ErrorKind::unsupported,
         "the saved session has a type of KV cache that is not known; a newer Lacuna may read it");
  }
  if (header.token_count > sequence.limits().context) {
    fail(ErrorKind::context_full, "the saved session has ", header.token_count,
         " tokens, but the context holds ", sequence.limits().context, "; raise `context`");
  }
  std::vector<Token> tokens(header.token_count);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = load<Token>(&body[i * sizeof(Token)]);
  sequence.check(tokens, 0);
  Extent extent{tokens.size(), 0, static_cast<KvType>(header.cache_type)};
  // Earlier integers were not rotated, and no integers can give the precision of floats.
  const bool is_same_type = extent.type == sequence.limits().type && header.version == kVersion;
  if (has_other_factors || !(is_same_type || extent.type == KvType::fp16)) {
    sequence.rewind(0);
    return sequence.append(tokens);
  }
  if (!is_first) extent.earliest_restart = load<uint32_t>(&body[tokens.size() * sizeof(Token)]);
  sequence.adopt(tokens, read_computed(sequence.computed(), extent,
                                       checked.subspan(cache_offset(header)), model.kernels));
}

}  // namespace lacuna
