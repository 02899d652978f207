#include "engine/model/runner.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {

Runner::Runner(const ModelSpec& spec, const Weights& weights, BatchLimits limits, Backend& backend,
               Arena& arena)
    : spec_(spec),
      weights_(weights),
      backend_(backend),
      max_rows_(limits.rows),
      layer_(spec, limits, backend, arena),
      head_(limits.rows, spec.hidden_size, backend, arena),
      rows_(arena.take<Row>(limits.rows)),
      tokens_(arena.take<Token>(limits.rows)),
      residual_(arena.take<float>(uint64_t{limits.rows} * spec.hidden_size)) {}

bool Runner::run(std::span<const Work> works, float* logits,
                 const std::function<bool()>& keep_going) {
  const Batch batch = gather(works);
  backend_.pool.for_each(batch.rows.size(), [&](size_t row) {
    embed(spec_, weights_, tokens_[row], residual_ + row * spec_.hidden_size);
  });
  for (size_t index = 0; index < spec_.layers.size(); ++index) {
    if (keep_going && !keep_going()) return false;
    const Layer layer{spec_.layers[index], weights_.layers[index], index};
    // The next layer needs every row, but the head only the wanted ones.
    const Batch part = index + 1 == spec_.layers.size() ? batch : Batch{residual_, batch.rows};
    layer_.run_attention(layer, part);
    layer_.run_feed_forward(layer, part);
  }
  if (batch.wanted() != 0) run_head(batch, logits);
  for (const Work& work : works) work.sequence->mark_cached(work.count);
  return true;
}

/// The wanted rows of all sequences come last, so that they are one range.
Batch Runner::gather(std::span<const Work> works) {
  size_t size = 0;
  const auto add = [&](const Sequence& sequence, size_t first, size_t end) {
    for (size_t at = sequence.cached() + first; at < sequence.cached() + end; ++at, ++size) {
      rows_[size] = {&sequence.cache(), at};
      tokens_[size] = sequence.tokens()[at];
    }
  };
  for (const auto& [sequence, count, wanted] : works) {
    sequence->expect_stores(count);
    add(*sequence, 0, count - wanted);
  }
  const size_t first_wanted = size;
  for (const auto& [sequence, count, wanted] : works) add(*sequence, count - wanted, count);
  return {residual_, {rows_, size}, first_wanted};
}

void Runner::run_head(Batch batch, float* logits) {
  const size_t hidden = spec_.hidden_size;
  float* wanted = batch.residual + batch.first_wanted * hidden;
  backend_.pool.for_each(batch.wanted(), [&](size_t row) {
    backend_.kernels.rms_norm(wanted + row * hidden, weights_.final_norm.data(),
                              spec_.final_norm_epsilon, hidden, wanted + row * hidden);
  });
  head_.multiply(wanted, batch.wanted(), {{weights_.head, logits}});
  scale({logits, batch.wanted() * spec_.vocabulary}, spec_.logit_scale);
}

void Runner::feed(Sequence& sequence, Tokens tokens, size_t wanted, float* logits) {
  const size_t before = sequence.tokens().size();
  sequence.append(tokens);
  try {
    while (sequence.pending() != 0) {
      const size_t count = std::min(sequence.pending(), max_rows_);
      const size_t later = sequence.pending() - count;
      const Work work{&sequence, count, std::min(count, wanted - std::min(wanted, later))};
      run({&work, 1}, logits);
      expect_finite(logits, work.wanted);
      logits += work.wanted * spec_.vocabulary;
    }
  } catch (const Error&) {
    sequence.rewind(before);
    throw;
  }
}

void Runner::expect_finite(const float* logits, size_t rows) const {
  if (!backend_.kernels.are_finite(logits, rows * spec_.vocabulary)) {
    fail(ErrorKind::numeric,
         "the logits are NaN or infinite: the weights are damaged or overflow; `lacuna verify` "
         "checks the file");
  }
}

}  // namespace lacuna
