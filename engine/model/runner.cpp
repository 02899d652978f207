#include "engine/model/runner.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/stopwatch.h"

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

void abandon_pass(std::span<const Work> works) {
  for (const Work& work : works) work.sequence->abandon_pass();
}

void begin_pass(std::span<const Work> works) try {
  for (const Work& work : works) work.sequence->begin_pass(work.count, work.draft_tokens);
} catch (...) {
  abandon_pass(works);
  throw;
}

}  // namespace

Runner::Runner(const ModelSpec& spec, const Decoder& decoder, BatchLimits limits, Backend& backend,
               Arena& arena)
    : spec_(spec),
      decoder_(decoder),
      backend_(backend),
      max_rows_(limits.rows),
      decode_threads_(thread_tuner(backend)),
      fetching_(fetch_tuner()),
      context_(decoder.needs, spec.hidden_size, limits, backend, arena),
      rows_(arena.take<Row>(limits.rows)),
      tokens_(arena.take<Token>(limits.rows)),
      residual_(arena.take<float>(uint64_t{limits.rows} * spec.hidden_size)),
      per_layer_embeddings_(
          arena.take<float>(uint64_t{limits.rows} * spec.layer_embedding_size())) {}

bool Runner::run(std::span<const Work> works, float* logits,
                 const std::function<bool()>& keep_going, Shortcut shortcut) {
  begin_pass(works);
  const Batch batch = gather(works);
  const bool decodes = batch.rows.size() == 1 && batch.wanted() == 1;
  const std::lock_guard turn(backend_.turn);
  const size_t threads = decodes ? decode_threads_.next() : backend_.pool.size();
  const ThreadPool::Limit limit(backend_.pool, threads);
  Stopwatch watch;
  backend_.pool.for_each(batch.rows.size(), [&](size_t row) {
    embed(backend_.kernels, spec_, decoder_.embedding, tokens_[row],
          residual_ + row * spec_.hidden_size);
  });
  decoder_.per_layer_table.look_up(context_, {tokens_, batch.rows.size()}, residual_,
                                   per_layer_embeddings_);
  if (shortcut.residual != nullptr) {
    std::copy_n(shortcut.residual, batch.rows.size() * spec_.hidden_size, residual_);
  }
  if (!run_layers(batch, shortcut.layer, keep_going)) {
    abandon_pass(works);
    return false;
  }
  run_final_norm(batch);
  run_head(works, batch.rows.size(), logits, threads);
  for (const Work& work : works) work.sequence->end_pass(work.count);
  if (decodes) decode_threads_.note(watch.lap());
  return true;
}

bool Runner::run_layers(Batch batch, size_t first_layer, const std::function<bool()>& keep_going) {
  const size_t last_storing = decoder_.needs.last_storing_layer;
  for (size_t index = 0; index < decoder_.layers.size(); ++index) {
    if (keep_going && !keep_going()) return false;
    if (index < first_layer) continue;
    // A row without an output is done once it has left all that later tokens will need.
    Batch rows = index > last_storing ? batch.only_wanted() : batch;
    if (index < last_storing) rows.first_wanted = 0;
    if (rows.rows.empty()) break;
    const Layer& layer = decoder_.layers[index];
    layer.run_mixer(context_, rows);
    run_feed_forward(layer, rows);
    layer.finish(context_, rows);
  }
  return true;
}

void Runner::run_feed_forward(const Layer& layer, Batch batch) {
  if (batch.wanted() == 0 || batch.wanted() > kMemoryBoundTokens) {
    return layer.run_feed_forward(context_, batch);
  }
  backend_.fetching = static_cast<Fetching>(fetching_.next());
  Stopwatch watch;
  layer.run_feed_forward(context_, batch);
  const double seconds = watch.lap();
  fetching_.note(seconds / static_cast<double>(layer.feed_forward().active_bytes()));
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
    add(*work.sequence, 0, work.count - work.wanted);
  }
  const size_t first_wanted = size;
  for (const Output output : {Output::hidden_states, Output::logits}) {
    for (const Work& work : works) {
      if (work.output == output) add(*work.sequence, work.count - work.wanted, work.count);
    }
  }
  return {{rows_, size},         residual_,
          spec_.hidden_size,     first_wanted,
          per_layer_embeddings_, spec_.layer_embedding_size()};
}

void Runner::run_final_norm(Batch batch) {
  const size_t hidden = spec_.hidden_size;
  hidden_states_ = batch.residual + batch.first_wanted * hidden;
  if (batch.wanted() == 0) return;
  backend_.pool.for_each(batch.wanted(), [&](size_t row) {
    float* state = hidden_states_ + row * hidden;
    decoder_.final_norm.apply(backend_.kernels, state, state);
  });
}

void Runner::run_head(std::span<const Work> works, size_t all_rows, float* logits, size_t threads) {
  size_t rows = 0;
  bool may_screen = true;
  for (const Work& work : works) {
    if (work.output != Output::logits || work.wanted == 0) continue;
    rows += work.wanted;
    may_screen &= work.may_screen;
  }
  if (rows == 0) return;
  // Several works take their results on the pool's threads.
  head_.run({residual_ + (all_rows - rows) * spec_.hidden_size, rows, logits, may_screen,
             works.size() == 1 ? threads : 0});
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
  lacuna::expect_finite(backend_.kernels, {numbers, rows * width_of(output)},
                        output == Output::logits ? "the logits" : "the hidden states");
}

void Runner::expect_head() const {
  if (!spec_.lacks_head) return;
  fail(ErrorKind::invalid_argument,
       "this model was saved without its output head (lm_head), so it can only embed texts");
}

}  // namespace lacuna
