#include "engine/model/runner.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/stopwatch.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

/// A few cores often fill the memory's bandwidth, and more then only get in each other's way.
Autotuner thread_tuner(const Backend& backend) {
  const size_t most = backend.pool.size();
  std::vector<size_t> counts{backend.decode_threads != 0 ? backend.decode_threads : most};
  for (const size_t count : {most * 3 / 4, most / 2}) {
    // One core seldom fills it, and trying that would halve the speed.
    if (backend.decode_threads == 0 && count >= 2 && count < counts.back()) counts.push_back(count);
  }
  return {std::move(counts), 5};
}

Autotuner fetch_tuner() {
  return {{static_cast<size_t>(Fetching::in_order), static_cast<size_t>(Fetching::interleaved)},
          31};
}

}  // namespace

Runner::Runner(const ModelSpec& spec, const Weights& weights, BatchLimits limits, Backend& backend,
               Arena& arena)
    : spec_(spec),
      weights_(weights),
      backend_(backend),
      max_rows_(limits.rows),
      decode_threads_(thread_tuner(backend)),
      fetching_(fetch_tuner()),
      layer_embeddings_(spec, limits.rows, backend, arena),
      layer_(spec, limits, backend, arena),
      head_(limits.rows, spec.hidden_size, backend, arena),
      rows_(arena.take<Row>(limits.rows)),
      tokens_(arena.take<Token>(limits.rows)),
      residual_(arena.take<float>(uint64_t{limits.rows} * spec.hidden_size)) {
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    if (!spec.layers[index].attention.kv_source) last_storing_layer_ = index;
  }
}

bool Runner::run(std::span<const Work> works, float* logits,
                 const std::function<bool()>& keep_going, Shortcut shortcut) {
  const Batch batch = gather(works);
  const bool decodes = batch.rows.size() == 1 && batch.wanted() == 1;
  const ThreadPool::Limit threads(backend_.pool,
                                  decodes ? decode_threads_.next() : backend_.pool.size());
  Stopwatch watch;
  backend_.pool.for_each(batch.rows.size(), [&](size_t row) {
    embed(spec_, weights_, tokens_[row], residual_ + row * spec_.hidden_size);
  });
  layer_embeddings_.compute(weights_, {tokens_, batch.rows.size()}, residual_);
  if (shortcut.residual != nullptr) {
    std::copy_n(shortcut.residual, batch.rows.size() * spec_.hidden_size, residual_);
  }
  if (!run_layers(batch, shortcut.layer, keep_going)) {
    for (const Work& work : works) work.sequence->abandon_pass();
    return false;
  }
  run_final_norm(batch);
  size_t logit_rows = 0;
  for (const Work& work : works) logit_rows += work.output == Output::logits ? work.wanted : 0;
  if (logit_rows != 0) {
    run_head(residual_ + (batch.rows.size() - logit_rows) * spec_.hidden_size, logit_rows, logits);
  }
  for (const Work& work : works) work.sequence->end_pass(work.count);
  if (decodes) decode_threads_.note(watch.lap());
  return true;
}

bool Runner::run_layers(Batch batch, size_t first_layer, const std::function<bool()>& keep_going) {
  size_t state_offset = 0;
  for (size_t index = 0; index < spec_.layers.size(); ++index) {
    if (keep_going && !keep_going()) return false;
    const Layer layer{spec_.layers[index], weights_.layers[index], index, state_offset};
    state_offset += static_cast<size_t>(layer.spec.state_size());
    if (index < first_layer) continue;
    // A row without an output is done once it has left all that later tokens will need.
    const size_t first = index > last_storing_layer_ ? batch.first_wanted : 0;
    if (first == batch.rows.size()) break;
    const Batch part{residual_ + first * spec_.hidden_size, batch.rows.subspan(first),
                     index == last_storing_layer_ ? batch.first_wanted : 0};
    layer_.run_mixer(layer, part);
    run_feed_forward(layer, part);
    layer_.run_per_layer_embedding(layer, part, layer_embeddings_.of(first, index),
                                   layer_embeddings_.stride());
    layer_.scale_output(layer, part);
  }
  return true;
}

void Runner::run_feed_forward(Layer layer, Batch batch) {
  if (batch.wanted() == 0 || batch.wanted() > kMemoryBoundTokens) {
    return layer_.run_feed_forward(layer, batch);
  }
  backend_.fetching = static_cast<Fetching>(fetching_.next());
  Stopwatch watch;
  layer_.run_feed_forward(layer, batch);
  const double seconds = watch.lap();
  const uint64_t bytes =
      stored_bytes(layer.weights.up.weights) + stored_bytes(layer.weights.down.weights) +
      (layer.spec.feed_forward.is_fused ? 0 : stored_bytes(layer.weights.gate.weights));
  fetching_.note(seconds / static_cast<double>(bytes));
  backend_.fetching = static_cast<Fetching>(fetching_.best());
}

/// The wanted rows of all sequences come last, so that they are one range. Those for logits end it.
Batch Runner::gather(std::span<const Work> works) {
  size_t size = 0;
  const auto add = [&](const Sequence& sequence, size_t first, size_t end) {
    for (size_t at = sequence.cached() + first; at < sequence.cached() + end; ++at, ++size) {
      rows_[size] = sequence.row(at);
      tokens_[size] = sequence.tokens()[at];
    }
  };
  for (const Work& work : works) {
    work.sequence->begin_pass(work.count, work.draft_tokens);
    add(*work.sequence, 0, work.count - work.wanted);
  }
  const size_t first_wanted = size;
  for (const Output output : {Output::hidden_states, Output::logits}) {
    for (const Work& work : works) {
      if (work.output == output) add(*work.sequence, work.count - work.wanted, work.count);
    }
  }
  return {residual_, {rows_, size}, first_wanted};
}

void Runner::run_final_norm(Batch batch) {
  const size_t hidden = spec_.hidden_size;
  hidden_states_ = batch.residual + batch.first_wanted * hidden;
  if (batch.wanted() == 0) return;
  backend_.pool.for_each(batch.wanted(), [&](size_t row) {
    float* state = hidden_states_ + row * hidden;
    backend_.kernels.rms_norm(state, weights_.final_norm.data(), spec_.final_norm_epsilon, hidden,
                              state);
  });
}

void Runner::run_head(const float* states, size_t rows, float* logits) {
  head_.multiply(states, rows, {{weights_.head, logits}});
  scale({logits, rows * spec_.vocabulary}, spec_.logit_scale);
  if (spec_.logit_cap == 0) return;
  backend_.pool.for_each(rows, [&](size_t row) {
    backend_.kernels.soft_cap(logits + row * spec_.vocabulary, spec_.logit_cap, spec_.vocabulary);
  });
}

void Runner::feed(Sequence& sequence, Tokens tokens, size_t wanted, float* logits) {
  if (wanted != 0) expect_head();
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

void Runner::expect_finite(const float* numbers, size_t rows, Output output) const {
  if (!backend_.kernels.are_finite(numbers, rows * width_of(output))) {
    fail(ErrorKind::numeric, output == Output::logits ? "the logits" : "the hidden states",
         " are NaN or infinite: the weights are damaged or overflow; `lacuna verify` checks the "
         "file");
  }
}

void Runner::expect_head() const {
  if (!spec_.lacks_head) return;
  fail(ErrorKind::invalid_argument,
       "this model was saved without its output head (lm_head), so it can only embed texts");
}

}  // namespace lacuna
