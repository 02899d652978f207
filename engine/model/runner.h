#pragma once

#include "engine/model/embedding.h"
#include "engine/model/layer.h"
#include "engine/model/sequence.h"

namespace lacuna {

/// One sequence's share of a pass.
struct Work {
  Sequence* sequence;
  size_t count;        ///< Of its pending tokens.
  size_t wanted;       ///< Of those, the last so many get logits.
  size_t guesses = 0;  ///< Of those, the last so many are likely to be rewound.
};

/// Takes any number of sequences through one pass over the weights, prompts and single tokens
/// alike. A token's logits are the same to the bit whatever else is in the pass. It allocates
/// nothing after its construction.
class Runner {
 public:
  /// More rows gain nothing, and the scratch memory grows with them.
  static constexpr size_t kMaxRows = 256;

  /// The references must outlive this.
  Runner(const ModelSpec& spec, const Weights& weights, BatchLimits limits, Backend& backend,
         Arena& arena);

  [[nodiscard]] size_t max_rows() const { return max_rows_; }

  /// One pass, of at most `max_rows` tokens, with each sequence at most once. `logits` gets the
  /// wanted rows in their order. `keep_going` is asked before each layer; if it says no, the tokens
  /// stay pending, and the result is false.
  bool run(std::span<const Work> works, float* logits,
           const std::function<bool()>& keep_going = nullptr);

  /// Appends tokens to one sequence, and computes all that is pending in as many passes as it
  /// takes. `logits` gets a row for each of the last `wanted`. If this throws, nothing is appended.
  void feed(Sequence& sequence, Tokens tokens, size_t wanted = 0, float* logits = nullptr);

  /// Throws if any of these logits is NaN or infinite.
  void expect_finite(const float* logits, size_t rows) const;

 private:
  Batch gather(std::span<const Work> works);
  bool run_layers(Batch batch, const std::function<bool()>& keep_going);
  void run_head(Batch batch, float* logits);

  const ModelSpec& spec_;
  const Weights& weights_;
  Backend& backend_;
  size_t max_rows_;
  size_t last_storing_layer_ = 0;  ///< The last that leaves anything in a sequence.
  LayerEmbeddings layer_embeddings_;
  DecoderLayer layer_;
  Multiplier head_;
  Row* rows_;
  Token* tokens_;
  float* residual_;
};

}  // namespace lacuna
