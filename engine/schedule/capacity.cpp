#include "engine/schedule/capacity.h"

#include <algorithm>

#include "engine/tasks/speculate/drafter.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

/// Apps that hold a few tools and a chat count on so many tokens.
constexpr size_t kUsualContext = 8192;

/// The largest number in [lowest, highest] that `fits`; `lowest` if none does.
template <class Fits>
size_t largest_that(size_t lowest, size_t highest, const Fits& fits) {
  while (lowest < highest) {
    const size_t middle = highest - (highest - lowest) / 2;
    if (fits(middle)) {
      lowest = middle;
    } else {
      highest = middle - 1;
    }
  }
  return lowest;
}

size_t default_context(const ModelSpec& spec) {
  size_t context = std::min(spec.trained_context, kMaxContext);
  for (const LayerSpec& layer : spec.layers) {
    if (layer.find_attention() == nullptr) continue;
    // LongRoPE's long factors would make short texts worse.
    const RopeSpec& rope = layer.find_attention()->rope;
    if (rope.takes_long_factors(context)) context = rope.original_context;
  }
  return context;
}

std::string bytes_text(uint64_t bytes) { return size_text(static_cast<double>(bytes)); }

/// What an instance may take beside its weights.
struct Room {
  Room(uint64_t weight_bytes, uint64_t limit, FreeMemory free) {
    // Half of the addresses, which matters on a 32-bit system.
    all = std::min<uint64_t>(free.to_take.value_or(UINT64_MAX), SIZE_MAX / 2);
    // The tokenizer and the host need room too.
    most = all - std::min<uint64_t>(all / 8, uint64_t{64} << 20);
    // Beyond a ulimit, there is room for mapped weights.
    const uint64_t beyond = std::max(free.to_keep.value_or(0), all) - all;
    modest = most - std::min(weight_bytes - std::min(weight_bytes, beyond), most / 2);
    source = concat("the ", bytes_text(all),
                    beyond > all / 8 ? " that this process may take" : " that are free");
    const uint64_t allowed = limit - std::min(limit, weight_bytes);
    if (limit == 0 || allowed >= most) return;
    all = most = modest = allowed;
    source = concat("the ", bytes_text(limit), " of `memory`");
  }

  uint64_t all = 0;
  uint64_t most = 0;
  uint64_t modest = 0;  ///< For what was not asked for. It spares some cached weights.
  std::string source;
};

}  // namespace

Capacity wanted_capacity(const ModelSpec& spec, bool has_integer_weights,
                         const InstanceOptions& options) {
  if (options.context > kMaxContext) {
    fail(ErrorKind::invalid_argument, "the context is over the limit of ", kMaxContext, " tokens");
  }
  if (options.sequences == 0 || options.sequences > kMaxSequences) {
    fail(ErrorKind::invalid_argument, "expected 1 to ", kMaxSequences, " sequences at once, found ",
         options.sequences);
  }
  return {options.context != 0 ? options.context : default_context(spec), options.sequences,
          cache_type_of(options, has_integer_weights)};
}

Capacity wanted_capacity(const LoadedModel& model, const InstanceOptions& options) {
  Capacity capacity = wanted_capacity(model.spec(), model.has_integer_weights(), options);
  if (info(capacity.cache_type).is_integer) capacity.bases = &model.key_bases();
  return capacity;
}

Capacity fit_capacity(const ModelSpec& spec, Capacity wanted, uint64_t weight_bytes,
                      const InstanceOptions& options, Backend& backend, FreeMemory free_memory,
                      const Warn& warn) {
  const auto footprint = [&](size_t context) {
    Capacity capacity = wanted;
    capacity.context = context;
    Footprint own = footprint_of(spec, capacity, backend);
    if (!options.draft) return own;
    const LoadedModel& draft = *options.draft;
    own.fixed += memory_needed(draft.spec(), Drafter::capacity_beside(draft, capacity), backend);
    return own;
  };
  const auto needed = [&](size_t context) {
    const Footprint own = footprint(context);
    return own.fixed + own.of_sequence;
  };
  const uint64_t limit = options.runtime ? options.runtime->ledger.limit() : options.memory;
  const Room room(weight_bytes, limit, free_memory);
  // A context that was not asked for leaves room for the runtime's other models.
  const uint64_t part = (room.modest + weight_bytes) / backend.runtime->models;
  const uint64_t usual = needed(std::min(wanted.context, kUsualContext));
  const uint64_t context_room =
      options.context == 0 ? std::min(room.modest, std::max(part, usual)) : room.most;

  const auto context_of = [&](size_t segments) {
    return std::min(segments * kSegmentPositions, wanted.context);
  };
  size_t context = wanted.context;
  if (needed(context) > context_room) {
    context =
        context_of(largest_that(1, divide_up(context, kSegmentPositions), [&](size_t segments) {
          return needed(context_of(segments)) <= context_room;
        }));
    const std::string shortage =
        concat("a context of ", wanted.context, " tokens needs ",
               bytes_text(needed(wanted.context)), " of memory beside the weights, and ",
               bytes_text(context_room), " can be spared of ", room.source);
    if (needed(context) > room.all) {
      fail(ErrorKind::memory, shortage, "; not even ", context, " tokens fit: use ",
           wanted.sequences == 1 ? "" : "fewer at once, or ", "a smaller model");
    }
    if (context != wanted.context && options.context != 0) {
      fail(ErrorKind::memory, shortage, "; `context` ", context, " would fit");
    }
    if (context != wanted.context) warn(concat(shortage, "; using a context of ", context));
  }
  if (context > spec.trained_context) {
    warn(concat("the model was trained for ", spec.trained_context,
                " tokens; its answers will get worse past that"));
  }

  const Footprint chosen = footprint(context);
  const uint64_t spare = room.modest - std::min(room.modest, chosen.fixed);
  wanted.context = context;
  // Idle conversations fill the pool in time, and must not take all that the machine has.
  wanted.page_budget = std::clamp(limit != 0 ? spare : spare / 4 * 3, chosen.of_sequence,
                                  wanted.sequences * chosen.of_sequence);
  return wanted;
}

void check_weights_fit(const LoadedModel& model, std::optional<uint64_t> free_memory) {
  if (!free_memory || model.bytes_per_token() <= *free_memory) return;
  std::string remedy = "no type makes this model small enough, so choose a smaller one";
  uint64_t best_bytes = 0;
  for (const WeightType& type : kWeightTypes) {
    if (!type.is_integer || !type.is_writable) continue;
    uint64_t bytes = 0;
    for (const Tensor& tensor : model.streamed_tensors()) {
      // A conversion leaves the head in int8.
      const bool is_head = tensor.values == model.decoder().head.weights.values;
      const Encoding encoding{is_head ? Dtype::int8 : type.dtype, Layout::rotated};
      bytes += section_sizes(encoding, tensor.rows, tensor.cols).total();
    }
    if (bytes > *free_memory || bytes < best_bytes) continue;
    best_bytes = bytes;
    remedy = concat("converted with `dtype` ", type.name, ", they would take ",
                    size_text(static_cast<double>(bytes)));
  }
  model.warn(concat("the weights take ", size_text(static_cast<double>(model.bytes_per_token())),
                    ", but only ", size_text(static_cast<double>(*free_memory)),
                    " of memory are free, so each token will wait for the disk; ", remedy));
}

}  // namespace lacuna
