#include "engine/schedule/instance.h"

#include <algorithm>

#include "formats/base/os.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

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
  size_t context = std::min(spec.trained_context, kDefaultContext);
  for (const LayerSpec& layer : spec.layers) {
    if (layer.find_attention() == nullptr) continue;
    // LongRoPE's long factors would make short texts worse.
    const RopeSpec& rope = layer.find_attention()->rope;
    if (rope.takes_long_factors(context)) context = rope.original_context;
  }
  return context;
}

uint64_t draft_bytes(const InstanceOptions& options) {
  return options.draft ? options.draft->bytes_per_token() : 0;
}

/// Threads that the caller counted are all used.
size_t decode_threads(const InstanceOptions& options) {
  return options.decode_threads != 0 ? options.decode_threads : options.threads;
}

}  // namespace

Capacity wanted_capacity(const ModelSpec& spec, const InstanceOptions& options) {
  if (options.context > kMaxContext) {
    fail(ErrorKind::invalid_argument, "the context is over the limit of ", kMaxContext, " tokens");
  }
  if (options.sequences == 0 || options.sequences > kMaxSequences) {
    fail(ErrorKind::invalid_argument, "expected 1 to ", kMaxSequences, " sequences at once, found ",
         options.sequences);
  }
  return {options.context != 0 ? options.context : default_context(spec), options.sequences,
          options.cache_type};
}

Capacity fit_capacity(const ModelSpec& spec, uint64_t weight_bytes, const InstanceOptions& options,
                      Backend& backend, std::optional<uint64_t> free_memory, const Warn& warn) {
  const Capacity wanted = wanted_capacity(spec, options);
  const size_t fewest = options.may_have_fewer ? 1 : wanted.sequences;
  const auto needed = [&](size_t context, size_t sequences) {
    const Capacity capacity{context, sequences, wanted.cache_type};
    const uint64_t own = memory_needed(spec, capacity, backend);
    if (!options.draft) return own;
    const ModelSpec& draft = options.draft->spec();
    return own + memory_needed(draft, Drafter::capacity_beside(draft, capacity), backend);
  };
  // The tokenizer and the host need room too. What is left to us also spares some cached weights.
  const uint64_t memory = free_memory.value_or(UINT64_MAX);
  const uint64_t room = memory - std::min<uint64_t>(memory / 8, uint64_t{64} << 20);
  const uint64_t modest_room = room - std::min(weight_bytes, room / 2);
  const uint64_t context_room = options.context == 0 ? modest_room : room;

  const auto context_of = [&](size_t segments) {
    return std::min(segments * kSegmentPositions, wanted.context);
  };
  const size_t context = context_of(largest_that(
      1, divide_up(wanted.context, kSegmentPositions),
      [&](size_t segments) { return needed(context_of(segments), fewest) <= context_room; }));
  const std::string shortage =
      concat("a context of ", wanted.context, " tokens",
             fewest == 1 ? "" : concat(" for each of ", fewest, " sequences"), " needs ",
             size_text(static_cast<double>(needed(wanted.context, fewest))),
             " of memory beside the weights, and ", size_text(static_cast<double>(context_room)),
             " can be spared of the ", size_text(static_cast<double>(memory)), " that are free");
  if (needed(context, fewest) > memory) {
    fail(ErrorKind::memory, shortage, "; not even ", context, " tokens fit: use ",
         fewest == 1 ? "" : "fewer at once, or ", "a smaller model");
  }
  if (context != wanted.context && options.context != 0) {
    fail(ErrorKind::memory, shortage, "; `context` ", context, " would fit");
  }
  if (context != wanted.context) warn(concat(shortage, "; using a context of ", context));
  if (context > spec.trained_context) {
    warn(concat("the model was trained for ", spec.trained_context,
                " tokens; its answers will get worse past that"));
  }
  const size_t sequences = largest_that(fewest, wanted.sequences, [&](size_t count) {
    return needed(context, count) <= modest_room;
  });
  return {context, sequences, wanted.cache_type};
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

Instance::Instance(const LoadedModel& model, const InstanceOptions& options)
    : model_(model),
      backend_(options.isa, options.threads, decode_threads(options)),
      capacity_(fit_capacity(model.spec(), model.bytes_per_token() + draft_bytes(options), options,
                             backend_, os::available_memory(),
                             [&](const std::string& message) { model.warn(message); })),
      workspace_(model.spec(), model.decoder(),
                 info(options.cache_type).has_scales ? &model.outlier_channels() : nullptr,
                 capacity_, backend_, arena_) {
  if (options.draft) {
    expect_same_vocabulary(model, *options.draft);
    if (2 * draft_bytes(options) > model.bytes_per_token()) {
      model.warn("the draft is over half the model's size, so it will seldom pay");
    }
    drafter_.emplace(options.draft, capacity_, backend_, arena_);
  }
  std::optional<uint64_t> free_memory = os::free_memory();
  if (free_memory) *free_memory -= std::min(*free_memory, draft_bytes(options));
  check_weights_fit(model, free_memory);
}

SessionModel Instance::session_model() const {
  return {[this](uint32_t version) { return model_.fingerprint(version); },
          model_.spec().any_attention([this](const AttentionSpec& attention) {
            return attention.rope.takes_long_factors(capacity_.context);
          })};
}

void Instance::save(const std::function<uint8_t*(size_t)>& allocate) {
  feed({});  // A rewind may have left tokens pending.
  save_session(sequence(), session_model(), allocate);
}

}  // namespace lacuna
