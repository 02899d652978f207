#include "engine/model/runner.h"

#include <algorithm>

#include "formats/weights/codec.h"

namespace lacuna {
namespace {

BlockLimits limits_for(size_t context) {
  return {.batch = std::min(context, Decoder::kMaxBatch), .context = context};
}

}  // namespace

Decoder::Decoder(const ModelConfig& config, const Weights& weights, Processor processor,
                 size_t context, CacheType cache_type)
    : config_(config),
      weights_(weights),
      processor_(processor),
      cache_(config, cache_type, config.layers.size(), context),
      block_(config, processor, limits_for(context)),
      activations_(limits_for(context).batch, config.hidden_size) {}

uint64_t Decoder::memory_needed(const ModelConfig& config, size_t threads, size_t context,
                                CacheType cache_type) {
  return KvCache::memory_needed(config, cache_type, config.layers.size(), context) +
         Block::memory_needed(config, threads, limits_for(context)) +
         uint64_t{limits_for(context).batch} * config.hidden_size * sizeof(float);
}

size_t Decoder::run(Tokens tokens, size_t position, size_t wanted, float* logits,
                    const std::function<bool()>& keep_going) {
  const size_t unwanted = tokens.size() - wanted;
  for (size_t done = 0; done < tokens.size(); done += kMaxBatch) {
    const size_t count = std::min(kMaxBatch, tokens.size() - done);
    const size_t first_wanted = std::clamp(unwanted, done, done + count) - done;
    processor_.pool.for_each(count, [&](size_t index) {
      decode(weights_.embedding, static_cast<size_t>(tokens[done + index]), 0, config_.hidden_size,
             activations_.row(index));
    });
    for (size_t layer = 0; layer < config_.layers.size(); ++layer) {
      if (keep_going && !keep_going()) return done;
      const bool is_last = layer + 1 == config_.layers.size();
      const LayerWeights& weights = weights_.layers[layer];
      const Batch batch{activations_.row(0), position + done, count, is_last ? first_wanted : 0};
      block_.run_attention(weights, config_.layers[layer], cache_.layer(layer), batch);
      block_.run_feed_forward(weights, batch);
    }
    if (first_wanted == count) continue;
    block_.run_head(weights_, activations_.row(first_wanted), count - first_wanted, logits);
    logits += (count - first_wanted) * config_.vocabulary;
  }
  return tokens.size();
}

}  // namespace lacuna
