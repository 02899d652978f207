#include "engine/model/head.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "formats/base/stopwatch.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

static_assert(kLogitGroup % kRowGrain == 0);

/// Making the sketch costs what it saves in about so many tokens, so a shorter answer does without.
/// Their states also show which columns matter.
constexpr size_t kRowsBeforeSketch = 8;
/// If it was refused or dropped, it is tried again so seldom that a vain try costs next to nothing.
constexpr size_t kRowsBeforeRetry = 512;

/// A small head stays in the CPU's cache, and one that is a small part of its model is not worth
/// the memory.
bool could_pay(const Decoder& decoder) {
  const uint64_t saved =
      decoder.head.bytes() -
      std::min(decoder.head.bytes(), HeadSketch::bytes_for(decoder.head.weights));
  return saved >= std::max<uint64_t>(4'000'000, decoder.active_bytes() / 25);
}

}  // namespace

void expect_finite(const Kernels& kernels, std::span<const float> numbers, std::string_view what) {
  if (kernels.are_finite(numbers.data(), numbers.size())) return;
  fail(
      ErrorKind::numeric, what,
      " are NaN or infinite: the weights are damaged or overflow; `lacuna verify` checks the file");
}

void ScreenedRow::begin(const Head& head, const float* state, float* logits, size_t threads) {
  head_ = &head;
  state_ = state;
  logits_ = logits;
  threads_ = threads;
  seconds_ = 0;
  exact_groups_ = 0;
  const Tensor& weights = head.decoder_.head.weights;
  is_exact_.assign(divide_up(weights.rows, kLogitGroup), 0);
  if (const std::optional<InputForm> form = input_form(weights.encoding)) {
    const Kernels& kernels = head.backend_.kernels;
    quantized_.resize(kernels.quantized_bytes(weights.cols, *form));
    scratch_.resize(input_scratch_size(weights.cols));
    kernels.quantize({&weights, state, 0, 1, scratch_.data()}, quantized_.data());
  }
}

bool ScreenedRow::settle(std::span<const uint32_t> groups) {
  Stopwatch watch;
  const bool were_within = compute(groups);
  if (!were_within) {
    std::vector<uint32_t> all(is_exact_.size());
    std::iota(all.begin(), all.end(), 0);
    compute(all);
    expect_finite(head_->backend_.kernels, {logits_, head_->spec_.vocabulary}, "the logits");
  }
  seconds_ += watch.lap();
  return were_within;
}

bool ScreenedRow::compute(std::span<const uint32_t> groups) {
  Backend& backend = head_->backend_;
  const Tensor& weights = head_->decoder_.head.weights;
  const auto multiply =
      quantized_.empty() ? backend.kernels.multiply_rows : backend.kernels.multiply_tiles;
  exact_groups_ += static_cast<size_t>(
      std::ranges::count(groups, 0, [this](uint32_t group) { return is_exact_[group]; }));
  std::atomic<bool> are_within = true;
  const auto compute_group = [&](size_t index) {
    if (std::exchange(is_exact_[groups[index]], 1) != 0) return;
    const size_t first = groups[index] * kLogitGroup;
    std::array<float, kLogitGroup> room{};
    const std::span exact(room.data(), std::min(kLogitGroup, weights.rows - first));
    multiply({.weights = &weights,
              .input = state_,
              .quantized = quantized_.data(),
              .tokens = 1,
              .output = exact.data(),
              .output_stride = kLogitGroup,
              .first_output_row = first},
             first, first + exact.size());
    head_->finish(exact);
    if (!std::equal(exact.begin(), exact.end(), logits_ + first, std::less_equal()))
      are_within = false;
    std::ranges::copy(exact, logits_ + first);
  };
  if (threads_ == 0) {
    for (size_t index = 0; index < groups.size(); ++index) compute_group(index);
  } else {
    const ThreadPool::Limit threads(backend.pool, threads_);
    backend.pool.for_each(groups.size(), compute_group);
  }
  return are_within;
}

Head::Head(const ModelSpec& spec, const Decoder& decoder, Matmul& matmul, Backend& backend)
    : spec_(spec), decoder_(decoder), matmul_(matmul), backend_(backend) {}

void Head::allow_screening(Screening screening, MemoryLedger::Share& share,
                           std::function<bool(uint64_t)> can_spare) {
  // A bound must stay one when it is scaled, and knows of no bias.
  const bool is_possible = backend_.kernels.make_sketch != nullptr && spec_.logit_scale > 0 &&
                           decoder_.head.bias.empty() && spec_.hidden_size <= sketch::kMaxCols;
  if (!is_possible || (screening == Screening::where_it_pays && !could_pay(decoder_))) return;
  screening_ = screening;
  share_ = &share;
  can_spare_ = std::move(can_spare);
  rows_until_sketch_ = kRowsBeforeSketch;
  input_energy_.resize(spec_.hidden_size);
  tuners_.assign(kMostRows, Autotuner({1, 0}, 3));
}

void Head::run(const Pass& pass) {
  note_last_pass();
  const std::shared_ptr<HeadSketch> sketch = sketch_for(pass);
  if (sketch && screening_ == Screening::where_it_pays) last_tuner_ = &tuners_[pass.rows - 1];
  Stopwatch watch;
  const bool tries_screening = sketch && (last_tuner_ == nullptr || last_tuner_->next() != 0);
  if (!tries_screening || !screen(*sketch, pass)) {
    matmul_.multiply(pass.states, pass.rows, {{decoder_.head, pass.logits}});
  }
  backend_.pool.for_each(pass.rows, [&](size_t row) {
    finish({pass.logits + row * spec_.vocabulary, spec_.vocabulary});
  });
  last_seconds_ = watch.lap();
}

void Head::note_last_pass() {
  for (size_t row = 0; row < screened_rows_; ++row) last_seconds_ += rows_[row].seconds_;
  if (last_tuner_ != nullptr) last_tuner_->note(last_seconds_);
  last_tuner_ = nullptr;
  screened_rows_ = 0;
}

std::shared_ptr<HeadSketch> Head::sketch_for(const Pass& pass) {
  if (share_ == nullptr || !pass.may_screen || pass.rows > kMostRows) return nullptr;
  if (auto sketch = sketch_.lock()) return sketch;
  const size_t hidden = spec_.hidden_size;
  for (size_t at = 0; at < pass.rows * hidden; ++at)
    input_energy_[at % hidden] += pass.states[at] * pass.states[at];
  rows_until_sketch_ -= std::min(rows_until_sketch_, pass.rows);
  if (rows_until_sketch_ != 0 && screening_ == Screening::where_it_pays) return nullptr;
  rows_until_sketch_ = kRowsBeforeRetry;
  const Tensor& weights = decoder_.head.weights;
  const uint64_t bytes = HeadSketch::bytes_for(weights);
  if (!can_spare_(bytes)) return nullptr;
  const auto make = [&] {
    auto sketch = std::make_shared<HeadSketch>(weights, input_energy_, backend_);
    sketch_ = sketch;
    share_->keep_extra(std::move(sketch), bytes);
  };
  // The answer is the same without it.
  unless_out_of_memory(make, [] {});
  return sketch_.lock();
}

/// False if the bounds are of no use.
bool Head::screen(HeadSketch& sketch, const Pass& pass) {
  sketch.bound(pass.states, pass.rows, pass.logits);
  if (!backend_.kernels.are_finite(pass.logits, pass.rows * spec_.vocabulary)) return false;
  for (; screened_rows_ < pass.rows; ++screened_rows_) {
    rows_[screened_rows_].begin(*this, pass.states + screened_rows_ * spec_.hidden_size,
                                pass.logits + screened_rows_ * spec_.vocabulary,
                                pass.settling_threads);
  }
  return true;
}

void Head::finish(std::span<float> logits) const {
  scale(backend_.kernels, logits, spec_.logit_scale);
  if (spec_.logit_cap != 0)
    backend_.kernels.soft_cap(logits.data(), spec_.logit_cap, logits.size());
}

ScreenedRow* Head::screened_row(const float* logits) {
  const auto screened = std::span(rows_).first(screened_rows_);
  const auto found = std::ranges::find(screened, logits, &ScreenedRow::logits_);
  return found == screened.end() ? nullptr : &*found;
}

}  // namespace lacuna
