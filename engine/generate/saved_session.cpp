#include "engine/generate/saved_session.h"

#include <algorithm>

namespace lacuna {
namespace {

constexpr std::array<char, 4> kStateMagic{'L', 'C', 'S', 'T'};
constexpr uint32_t kWholeCache = 1;
/// A window layer has only what the last token saw.
constexpr uint32_t kWindowsOnly = 2;

struct Header {
  std::array<char, 4> magic;
  uint32_t version;
  uint64_t fingerprint;
  uint32_t cache_type;
  uint32_t token_count;
};
static_assert(sizeof(Header) == 24);

/// One segment of all the heads of a layer, and which of its positions count.
struct SavedSlot {
  LayerCache cache;
  size_t segment;
  size_t first;
  size_t end;
};

/// Calls `visit` for each slot in the state, in their order, and returns their bytes.
template <class Visit>
size_t for_each_slot(const Instance& instance, const Header& header, const Visit& visit) {
  const std::vector<LayerSpec>& layers = instance.model().spec().layers;
  const size_t count = header.token_count;
  size_t offset = 0;
  for (size_t base = 0; base < count; base += kSegmentPositions) {
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      const size_t first =
          header.version == kWholeCache ? 0 : layers[layer].attention.first_seen(count - 1);
      if (first >= base + kSegmentPositions) continue;
      const SavedSlot slot{instance.sequence().cache().layer(layer), base / kSegmentPositions,
                           std::max(first, base) - base, std::min(count - base, kSegmentPositions)};
      visit(slot, offset);
      offset += slot.cache.slot_bytes();
    }
  }
  return offset;
}

size_t cache_bytes(const Instance& instance, const Header& header) {
  return for_each_slot(instance, header, [](const SavedSlot& /*slot*/, size_t /*offset*/) {});
}

/// The other positions may hold text that was rewound, which must not be given away.
void write_slot(const SavedSlot& slot, uint8_t* target) {
  const SegmentShape shape = slot.cache.shape;
  std::copy_n(slot.cache.segment(0, slot.segment), slot.cache.slot_bytes(), target);
  const std::vector<float> zeros(shape.head_dim);
  for (size_t head = 0; head < slot.cache.heads; ++head) {
    for (size_t at = 0; at < kSegmentPositions; ++at) {
      if (at >= slot.first && at < slot.end) continue;
      portable::kKernels.store_kv(shape, target + head * segment_bytes(shape), at, zeros.data(),
                                  zeros.data());
    }
  }
}

/// After a rewind, a window may lack what the last token saw.
void complete_cache(Instance& instance) {
  Sequence& sequence = instance.sequence();
  const Tokens tokens = sequence.tokens();
  if (tokens.empty()) return;
  if (sequence.pending() == 0 && sequence.reusable(tokens.size() - 1) == tokens.size() - 1) return;
  sequence.rewind(tokens.size() - 1);
  instance.feed(tokens.last(1));
}

}  // namespace

void save_state(Instance& instance, const std::function<uint8_t*(size_t)>& allocate) {
  complete_cache(instance);
  const Tokens tokens = instance.sequence().tokens();
  const bool is_whole = std::ranges::all_of(instance.model().spec().layers, [&](const auto& layer) {
    return tokens.empty() || layer.attention.first_seen(tokens.size() - 1) == 0;
  });
  const Header header{
      kStateMagic, is_whole ? kWholeCache : kWindowsOnly, instance.model().fingerprint(),
      static_cast<uint32_t>(instance.capacity().cache_type), static_cast<uint32_t>(tokens.size())};
  const size_t cache_offset = sizeof header + tokens.size_bytes();
  const size_t size = cache_offset + cache_bytes(instance, header);
  uint8_t* state = allocate(size + sizeof(uint64_t));
  store(state, header);
  std::memcpy(state + sizeof header, tokens.data(), tokens.size_bytes());
  for_each_slot(instance, header, [&](const SavedSlot& slot, size_t offset) {
    write_slot(slot, state + cache_offset + offset);
  });
  store(state + size, checksum_of({state, size}));
}

void restore_state(Instance& instance, Bytes state) {
  if (state.size() < sizeof(Header) + sizeof(uint64_t) ||
      load<Header>(state.data()).magic != kStateMagic) {
    fail(ErrorKind::malformed, "these bytes are not a saved session");
  }
  const auto header = load<Header>(state.data());
  if (header.version != kWholeCache && header.version != kWindowsOnly) {
    fail(ErrorKind::unsupported, "the saved session has version ", header.version,
         "; a newer Lacuna may read it");
  }
  const Bytes checked = state.first(state.size() - sizeof(uint64_t));
  const Bytes body = checked.subspan(sizeof header);
  if (checksum_of(checked) != load<uint64_t>(&state[checked.size()]) ||
      header.token_count > body.size() / sizeof(Token)) {
    fail(ErrorKind::malformed, "the saved session is damaged or truncated: its checksum is wrong");
  }
  if (header.fingerprint != instance.model().fingerprint()) {
    fail(ErrorKind::invalid_argument, "the session was saved with another model");
  }
  if (header.cache_type != static_cast<uint32_t>(instance.capacity().cache_type)) {
    fail(ErrorKind::invalid_argument, "the session was saved with another type of KV cache");
  }
  std::vector<Token> tokens(header.token_count);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = load<Token>(&body[i * sizeof(Token)]);
  Sequence& sequence = instance.sequence();
  sequence.check(tokens, 0);
  const Bytes cache = body.subspan(tokens.size() * sizeof(Token));
  if (const size_t expected = cache_bytes(instance, header); cache.size() != expected) {
    fail(ErrorKind::malformed, "expected a cache of ", expected, " bytes, found ", cache.size());
  }

  for_each_slot(instance, header, [&](const SavedSlot& slot, size_t offset) {
    std::copy_n(&cache[offset], slot.cache.slot_bytes(), slot.cache.segment(0, slot.segment));
  });
  const size_t stored = round_up(tokens.size(), kSegmentPositions);
  const bool is_whole = header.version == kWholeCache || tokens.empty();
  sequence.adopt(tokens, is_whole ? sequence.cache().earliest_restart(stored) : tokens.size() - 1);
}

}  // namespace lacuna
