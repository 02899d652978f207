// What every part of a layer is made with, and runs on.
#pragma once

#include <memory>

#include "engine/layers/flash_attention.h"
#include "engine/layers/norm.h"
#include "engine/layers/rotary.h"
#include "engine/layers/tensors.h"
#include "engine/runtime/matmul.h"

namespace lacuna {

/// So many floats for each row of a batch, which are a part's own while it runs.
struct Scratch {
  size_t offset = 0;
};

/// What all the parts of a model have asked for.
struct Needs {
  std::vector<TensorSpec> tensors;  ///< In the order of use.
  CacheShape cache;
  size_t last_storing_layer = 0;  ///< The last that leaves anything in a sequence.
  size_t scratch_width = 0;
  size_t widest_input = 0;
  std::vector<HeadsShape> attentions;
  std::vector<RotaryShape> rotaries;
};

/// What the layers of one model share while they run.
class LayerContext {
 public:
  LayerContext(const Needs& needs, size_t hidden_size, BatchLimits limits, Backend& backend,
               Arena& arena);

  /// [rows][its width]
  float* operator[](Scratch scratch) const { return scratch_ + scratch.offset * max_rows_; }

  const Kernels& kernels;
  ThreadPool& pool;
  Matmul matmul;
  FlashAttention attention;
  std::vector<Rotary> rotaries;
  float *normed, *update;  ///< [rows][hidden_size]: a part's input and its output.

 private:
  size_t max_rows_;
  float* scratch_;
};

/// A mixer or a feed-forward network, with its weights. Its constructor asks a PartBuilder for its
/// tensors, its state and its scratch memory, so no other list of those exists.
class Part {
 public:
  virtual ~Part() = default;

  /// `input` has all the batch's rows, and `output` gets the wanted ones, which may be none.
  virtual void run(LayerContext& context, Batch batch, const float* input, float* output) const = 0;
  /// The weights that one token reads.
  [[nodiscard]] virtual uint64_t active_bytes() const = 0;
};

/// Gives a tensor of the spec's shape.
using FindTensor = std::function<Tensor(const TensorSpec&)>;

/// Gives parts what they ask for, and keeps the list. Large tensors stay views, and small ones are
/// decoded. Without `find` all tensors are empty, which is how a model's needs are learned.
class PartBuilder {
 public:
  /// One of the projections that a checkpoint may fuse. One without a target is unused.
  struct Slice {
    const TensorName* name;
    size_t rows;
    Projection* target;
  };

  PartBuilder(const TensorNames& names, size_t hidden_size, float norm_offset, FindTensor find);

  /// What follows belongs to that half of a layer, or else to none.
  void begin_part(std::optional<size_t> half_layer, float norm_epsilon);
  [[nodiscard]] size_t hidden_size() const { return hidden_size_; }
  [[nodiscard]] size_t layer() const { return half_layer_.value_or(0) / 2; }
  [[nodiscard]] float norm_epsilon() const { return norm_epsilon_; }
  [[nodiscard]] Needs& needs() { return needs_; }

  // The tensors of a module add ".weight" or ".bias" to its name.

  Tensor matrix(const TensorName& module, Role role, size_t rows, size_t cols);
  /// The projections that follow share an input of this width.
  void begin_input(size_t cols);
  Projection projection(const TensorName& module, size_t rows, bool has_bias = false);
  /// Each is a projection of its own, or some rows of `fused` if the checkpoint has that.
  void fusable(const TensorName& fused, std::span<const Slice> slices, bool has_bias = false);
  RmsNorm norm(const TensorName& module, size_t size);
  void unused(const TensorName& module, size_t rows, size_t cols);
  /// As [cols][rows]. The name is the tensor's whole one.
  std::vector<float> parameter(const TensorName& name, size_t rows, size_t cols);

  Scratch scratch(size_t width);
  /// So many floats that a sequence carries from token to token. Returns their offset in
  /// Row::state.
  size_t state(uint64_t size);
  /// Returns the index of this layer's part of a KvCache.
  size_t kv_cache(KvShape shape);
  /// The same for an earlier layer's.
  [[nodiscard]] size_t kv_cache_of(size_t layer) const { return kv_caches_.at(layer); }
  /// Returns its index among LayerContext::rotaries.
  size_t rotary(const RotaryShape& shape);

 private:
  [[nodiscard]] std::string full_name(const TensorName& name, std::string_view ending) const;
  Tensor add(const TensorName& name, std::string_view ending, Role role, size_t rows, size_t cols);

  const TensorNames& names_;
  size_t hidden_size_;
  float norm_offset_;
  FindTensor find_;
  Needs needs_;
  std::map<size_t, size_t> kv_caches_;
  // Of the part at hand.
  std::optional<size_t> half_layer_;
  float norm_epsilon_ = 0;
  size_t scratch_width_ = 0;
  size_t input_cols_ = 0;
  std::string input_;
  const TensorName* stack_ = nullptr;
};

}  // namespace lacuna
