#pragma once

#include "engine/model/head.h"

namespace lacuna {

/// What a pass gives for a token. Hidden states are those after the final norm, before the head.
enum class Output { logits, hidden_states };

/// One sequence's share of a pass.
struct Work {
  Sequence* sequence;
  size_t count;             ///< Of its pending tokens.
  size_t wanted;            ///< Of those, the last so many get an output.
  size_t draft_tokens = 0;  ///< The last so many tokens that it then has cached may be rewound.
  Output output = Output::logits;
  bool may_screen = false;  ///< Its logits may be upper bounds at first. See head.h.
};

/// Takes any number of sequences through one pass over the weights, prompts and single tokens
/// alike. A token's logits are the same to the bit whatever else is in the pass. After its
/// construction, it allocates only the sequences' pages, and what screening needs.
class Runner {
 public:
  /// More rows gain nothing, and the scratch memory grows with them.
  static constexpr size_t kMaxRows = 256;

  /// Starts a pass at a later layer, from what `residual()` was there in a pass of the same works.
  struct Shortcut {
    size_t layer;
    const float* residual;
  };

  /// The references must outlive this.
  Runner(const ModelSpec& spec, const Decoder& decoder, BatchLimits limits, Backend& backend,
         Arena& arena);

  [[nodiscard]] const Kernels& kernels() const { return backend_.kernels; }
  [[nodiscard]] Head& head() { return head_; }
  [[nodiscard]] size_t max_rows() const { return max_rows_; }
  /// Those that a pass of one token takes.
  [[nodiscard]] size_t decode_threads() const { return decode_threads_.best(); }

  /// One pass, of at most `max_rows` tokens, with each sequence at most once. `logits` gets the
  /// wanted rows of logits in their order. `keep_going` is asked before each layer; if it says no,
  /// the tokens stay pending, and the result is false. They do so too if this throws for lack of a
  /// page.
  bool run(std::span<const Work> works, float* logits,
           const std::function<bool()>& keep_going = nullptr, Shortcut shortcut = {});

  /// [rows][hidden], during a pass.
  [[nodiscard]] const float* residual() const { return residual_; }

  /// The wanted rows of the last pass's works for hidden states, in their order, until the next.
  [[nodiscard]] const float* hidden_states() const { return hidden_states_; }
  /// The length of a row.
  [[nodiscard]] size_t width_of(Output output) const {
    return output == Output::logits ? spec_.vocabulary : spec_.hidden_size;
  }

  /// Appends tokens to one sequence, and computes all that is pending in as many passes as it
  /// takes. `logits` gets a row for each of the last `wanted`. If this throws, nothing is appended.
  void feed(Sequence& sequence, Tokens tokens, size_t wanted = 0, float* logits = nullptr);

  /// Throws if any of these numbers is NaN or infinite.
  void expect_finite(const float* numbers, size_t rows, Output output = Output::logits) const;
  /// Throws if the model can give no logits.
  void expect_head() const;

 private:
  Batch gather(std::span<const Work> works);
  bool run_layers(Batch batch, size_t first_layer, const std::function<bool()>& keep_going);
  void run_feed_forward(const Layer& layer, Batch batch);
  void run_final_norm(Batch batch);
  void run_head(std::span<const Work> works, size_t all_rows, float* logits, size_t threads);

  const ModelSpec& spec_;
  const Decoder& decoder_;
  Backend& backend_;
  size_t max_rows_;
  Autotuner decode_threads_;  ///< Timed by the pass.
  Autotuner fetching_;        ///< Timed by the feed-forward of a layer.
  LayerContext context_;
  Head head_{spec_, decoder_, context_.matmul, backend_};
  Row* rows_;
  Token* tokens_;
  float* residual_;
  float* per_layer_embeddings_;
  float* hidden_states_ = nullptr;  ///< Within the residual.
};

}  // namespace lacuna
