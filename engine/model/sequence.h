#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/load/loaded_model.h"
#include "engine/model/runner.h"
#include "kernels/tiers.h"

namespace lacuna {

struct SequenceOptions {
  size_t context = 0;  ///< 0: the model's, at most kDefaultContext, and less if memory is short.
  size_t threads = 0;
  std::string isa = {};
  CacheType cache_type = CacheType::fp16;
};

constexpr size_t kDefaultContext = 4096;

/// Chooses the context, or says why the one that was asked for cannot be had.
size_t fit_context(const ModelConfig& config, uint64_t weight_bytes, const SequenceOptions& options,
                   std::optional<uint64_t> free_memory, const Warn& warn);

/// Tokens, their cache, and the threads that extend it. One caller at a time.
class Sequence {
 public:
  /// The most rows of logits that `extend` keeps.
  static constexpr size_t kMaxKeptLogits = 8;

  /// `model` must outlive this.
  Sequence(const LoadedModel& model, const SequenceOptions& options);

  /// Private memory with a full cache.
  static uint64_t memory_needed(const ModelConfig& config, size_t threads, size_t context,
                                CacheType cache_type);

  [[nodiscard]] const LoadedModel& model() const { return model_; }
  [[nodiscard]] Tier tier() const { return tier_; }
  [[nodiscard]] size_t threads() const { return pool_.size(); }
  [[nodiscard]] size_t context() const { return context_; }
  [[nodiscard]] Tokens tokens() const { return tokens_; }
  [[nodiscard]] CacheType cache_type() const { return decoder_.cache().type(); }

  /// Throws unless the tokens are the model's, and fit after `position` others.
  void check(Tokens tokens, size_t position) const;
  /// Appends tokens, and keeps the logits of the last `kept`. If `keep_going` says no, it returns
  /// false, with only some of them appended.
  bool extend(Tokens tokens, size_t kept, const std::function<bool()>& keep_going = nullptr);
  /// Appends tokens, and writes a row of logits for each.
  void extend_with_logits(Tokens tokens, float* logits);
  /// What follows the token at `position`: one whose logits were kept, or the last.
  std::span<const float> logits_at(size_t position);
  /// Keeps the first `count` tokens.
  void rewind(size_t count);

  /// The cache of the tokens, cleared of whatever was rewound.
  Bytes cache_bytes();
  /// Takes over what `tokens` and `cache_bytes` gave for this model and cache type.
  void adopt(Tokens tokens, Bytes cache);

 private:
  void check_finite(const float* logits, size_t rows) const;

  const LoadedModel& model_;
  Tier tier_;
  ThreadPool pool_;
  size_t context_;
  Decoder decoder_;
  std::vector<Token> tokens_;
  Buffer logits_;
  // The positions that logits_ has rows for.
  size_t first_kept_ = 0;
  size_t end_kept_ = 0;
};

}  // namespace lacuna
