#include "engine/model/sequence.h"

#include <algorithm>

#include "formats/base/os.h"

namespace lacuna {
namespace {

SequenceOptions with_threads(SequenceOptions options, size_t threads) {
  options.threads = threads;
  return options;
}

}  // namespace

size_t fit_context(const ModelConfig& config, uint64_t weight_bytes, const SequenceOptions& options,
                   std::optional<uint64_t> free_memory, const Warn& warn) {
  if (options.context > kMaxContext) {
    fail(ErrorKind::invalid_argument, "the context is over the limit of ", kMaxContext, " tokens");
  }
  const size_t wanted =
      options.context != 0 ? options.context : std::min(config.trained_context, kDefaultContext);
  const auto needed = [&](size_t context) {
    return Sequence::memory_needed(config, options.threads, context, options.cache_type);
  };
  // The tokenizer and the host need room too. A default also leaves some for cached weights.
  const uint64_t memory = free_memory.value_or(UINT64_MAX);
  uint64_t budget = memory - std::min<uint64_t>(memory / 8, uint64_t{64} << 20);
  if (options.context == 0) budget -= std::min(weight_bytes, budget / 2);

  size_t context = wanted;
  while (context > kSegmentPositions && needed(context) > budget) {
    context = (context - 1) / kSegmentPositions * kSegmentPositions;
  }
  const std::string shortage = concat(
      "a context of ", wanted, " tokens needs ", size_text(static_cast<double>(needed(wanted))),
      " of memory beside the weights, and ", size_text(static_cast<double>(memory)), " are free");
  if (needed(context) > memory) {
    fail(ErrorKind::memory, shortage, "; not even ", context, " tokens fit: use a smaller model");
  }
  if (context != wanted && options.context != 0) {
    fail(ErrorKind::memory, shortage, "; --context ", context, " would fit");
  }
  if (context != wanted) warn(concat(shortage, "; using a context of ", context));
  if (context > config.trained_context) {
    warn(concat("the model was trained for ", config.trained_context,
                " tokens; its answers will get worse past that"));
  }
  return context;
}

Sequence::Sequence(const LoadedModel& model, const SequenceOptions& options)
    : model_(model),
      tier_(choose_tier(options.isa)),
      pool_(options.threads),
      context_(fit_context(model.config(), model.bytes_per_token(),
                           with_threads(options, pool_.size()), os::available_memory(),
                           [&](const std::string& message) { model.warn(message); })),
      decoder_(model.config(), model.weights(), {*tier_.kernels, pool_}, context_,
               options.cache_type),
      logits_(kMaxKeptLogits, model.config().vocabulary) {
  tokens_.reserve(context_);
}

uint64_t Sequence::memory_needed(const ModelConfig& config, size_t threads, size_t context,
                                 CacheType cache_type) {
  return Decoder::memory_needed(config, threads, context, cache_type) +
         (uint64_t{kMaxKeptLogits} * config.vocabulary + context) * sizeof(float);
}

void Sequence::check(Tokens tokens, size_t position) const {
  if (tokens.size() > context_ - position) {
    fail(ErrorKind::context_full, "the prompt has ", uint64_t{position} + tokens.size(),
         " tokens, but the context holds ", context_, "; shorten it or raise --context");
  }
  const size_t vocabulary = model_.config().vocabulary;
  for (const Token token : tokens) {
    if (static_cast<size_t>(token) >= vocabulary) {
      fail(ErrorKind::invalid_argument, "token ", token, " is not among the model's ", vocabulary,
           " tokens; is the tokenizer this model's?");
    }
  }
}

bool Sequence::extend(Tokens tokens, size_t kept, const std::function<bool()>& keep_going) {
  check(tokens, tokens_.size());
  first_kept_ = end_kept_ = 0;
  const size_t done = decoder_.run(tokens, tokens_.size(), kept, logits_.row(0), keep_going);
  if (done == tokens.size()) check_finite(logits_.row(0), kept);
  tokens_.insert(tokens_.end(), tokens.data(), tokens.data() + done);
  if (done < tokens.size()) return false;
  first_kept_ = tokens_.size() - kept;
  end_kept_ = tokens_.size();
  return true;
}

void Sequence::extend_with_logits(Tokens tokens, float* logits) {
  check(tokens, tokens_.size());
  decoder_.run(tokens, tokens_.size(), tokens.size(), logits);
  check_finite(logits, tokens.size());
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

std::span<const float> Sequence::logits_at(size_t position) {
  if (position >= tokens_.size()) fail(ErrorKind::invalid_argument, "the session has no tokens");
  if (position < first_kept_ || position >= end_kept_) {
    const Token token = tokens_[position];
    rewind(position);
    extend({&token, 1}, 1);
  }
  return {logits_.row(position - first_kept_), logits_.width()};
}

void Sequence::rewind(size_t count) {
  if (count > tokens_.size()) {
    fail(ErrorKind::invalid_argument, "cannot keep ", count, " of ", tokens_.size(), " tokens");
  }
  tokens_.resize(count);
  end_kept_ = std::min(end_kept_, count);
}

Bytes Sequence::cache_bytes() {
  const ModelConfig& config = model_.config();
  const std::vector<float> zeros(config.head_dim);
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    const LayerCache cache = decoder_.cache().layer(layer);
    for (size_t head = 0; head < config.kv_heads; ++head) {
      for (size_t at = tokens_.size(); at % kSegmentPositions != 0; ++at) {
        tier_.kernels->store_kv(cache.shape, cache.segment(head, at / kSegmentPositions),
                                at % kSegmentPositions, zeros.data(), zeros.data());
      }
    }
  }
  return decoder_.cache().prefix(tokens_.size());
}

void Sequence::adopt(Tokens tokens, Bytes cache) {
  check(tokens, 0);
  const std::span<uint8_t> target = decoder_.cache().prefix(tokens.size());
  if (cache.size() != target.size()) {
    fail(ErrorKind::malformed, "expected a cache of ", target.size(), " bytes, found ",
         cache.size());
  }
  rewind(0);
  std::ranges::copy(cache, target.begin());
  tokens_.assign(tokens.begin(), tokens.end());
}

void Sequence::check_finite(const float* logits, size_t rows) const {
  if (!tier_.kernels->are_finite(logits, rows * logits_.width())) {
    fail(ErrorKind::numeric,
         "the logits are NaN or infinite: the weights are damaged or overflow; `lacuna verify` "
         "checks the file");
  }
}

}  // namespace lacuna
