// The output head. It is a large part of a small model, yet sampling needs only its best rows. So a
// pass may *screen* it: a sketch gives an upper bound for each logit, and the sampler then asks for
// the exact ones where those could matter.
#pragma once

#include <array>
#include <memory>

#include "engine/model/decoder.h"
#include "engine/model/head_sketch.h"
#include "engine/runtime/autotuner.h"
#include "engine/runtime/memory_ledger.h"

namespace lacuna {

enum class Screening { where_it_pays, always };

/// Throws if any of a model's results is NaN or infinite.
void expect_finite(const Kernels& kernels, std::span<const float> numbers, std::string_view what);

class Head;

/// A row of logits from a screened pass. Different rows may be used on different threads at once.
class ScreenedRow {
 public:
  /// Makes some groups of kLogitGroup logits exact. If one passes its bound, no bound is trusted:
  /// it makes them all exact, and returns false.
  bool settle(std::span<const uint32_t> groups);

  [[nodiscard]] size_t exact_groups() const { return exact_groups_; }

 private:
  friend Head;

  void begin(const Head& head, const float* state, float* logits, size_t threads);
  /// Whether all kept within their bounds.
  bool compute(std::span<const uint32_t> groups);

  const Head* head_ = nullptr;
  const float* state_ = nullptr;
  float* logits_ = nullptr;
  size_t threads_ = 0;  ///< 0 if the pool is busy with the other rows.
  std::vector<uint8_t> quantized_;
  std::vector<float> scratch_;
  std::vector<uint8_t> is_exact_;
  size_t exact_groups_ = 0;
  double seconds_ = 0;
};

class Head {
 public:
  /// The references must outlive this.
  Head(const ModelSpec& spec, const Decoder& decoder, Matmul& matmul, Backend& backend);

  /// Until this is called, no pass is screened. The sketch is an extra of `share`, and is made only
  /// if `can_spare(bytes)`.
  void allow_screening(Screening screening, MemoryLedger::Share& share,
                       std::function<bool(uint64_t)> can_spare);

  struct Pass {
    const float* states;  ///< They must last while the logits are used.
    size_t rows;
    float* logits;
    bool may_screen;
    size_t settling_threads;  ///< Those of the pool that a ScreenedRow may use, if any.
  };
  void run(const Pass& pass);

  /// For a row of the last pass. Null if all its logits are exact.
  [[nodiscard]] ScreenedRow* screened_row(const float* logits);

 private:
  friend ScreenedRow;

  /// More rows share the reading of the whole head so well that screening cannot pay.
  static constexpr size_t kMostRows = kMemoryBoundTokens;

  /// Null if there is none yet.
  [[nodiscard]] std::shared_ptr<HeadSketch> sketch_for(const Pass& pass);
  bool screen(HeadSketch& sketch, const Pass& pass);
  void finish(std::span<float> logits) const;
  void note_last_pass();

  const ModelSpec& spec_;
  const Decoder& decoder_;
  Matmul& matmul_;
  Backend& backend_;
  Screening screening_ = Screening::where_it_pays;
  MemoryLedger::Share* share_ = nullptr;  ///< Null if there is to be no sketch.
  std::function<bool(uint64_t)> can_spare_;
  std::vector<float> input_energy_;
  size_t rows_until_sketch_ = 0;
  std::weak_ptr<HeadSketch> sketch_;
  std::array<ScreenedRow, kMostRows> rows_;
  size_t screened_rows_ = 0;
  /// Whether to screen, for each number of rows. A pass's cost is known once the next one starts.
  std::vector<Autotuner> tuners_;
  Autotuner* last_tuner_ = nullptr;
  double last_seconds_ = 0;
};

}  // namespace lacuna
