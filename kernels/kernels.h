// The arithmetic of the decoder, as one table that each tier fills. Plain data, because every
// tier includes it.
//
// Kernels take a range and the caller's memory, and need no alignment. Each result is summed in a
// fixed order, so on one tier it is the same to the bit whatever the range or the batch.
#pragma once

#include "formats/base/rounding.h"
#include "formats/weights/rotated.h"
#include "formats/weights/tensor.h"
#include "kernels/attention_kernels.h"
#include "kernels/sketch.h"

namespace lacuna {

/// A range of rows starts at a multiple of this.
constexpr size_t kRowGrain = 16;
/// A batch is fastest in slices of this many tokens, which the second-level cache holds, and in
/// ranges of a multiple of this many rows.
constexpr size_t kSliceTokens = 128;
constexpr size_t kBatchRowGrain = 64;

/// One token of a batch, to be quantized for some weights.
struct InputRow {
  const Tensor* weights;  ///< They have an InputForm.
  const float* numbers;   ///< [weights->cols]
  size_t token;
  size_t tokens;
  float* scratch;  ///< [input_scratch_size(weights->cols)]
};

static constexpr size_t input_scratch_size(size_t cols) { return rotated::padded_cols(cols); }

/// output[token][row] = weights[row] . input[token]
struct Product {
  const Tensor* weights;
  const float* input;        ///< [tokens][weights->cols]
  const uint8_t* quantized;  ///< For tiles: the input, from Kernels::quantize.
  size_t tokens;
  float* output;
  size_t output_stride;
  Fetching fetching = Fetching::in_order;
  size_t first_output_row = 0;     ///< The row of the weights with which `output` starts.
  bool prefers_additions = false;  ///< To multiplications. The results are the same.
};

static constexpr float* output_of(const Product& product, size_t token, size_t row) {
  return product.output + token * product.output_stride + (row - product.first_output_row);
}

/// sums[i][j] += left[k][i] x right[k][j], over k. The rows of all three have this many numbers.
constexpr size_t kOuterSize = 32;
struct OuterProducts {
  const float* left;
  const float* right;
  size_t count;
  float* sums;
};

enum class Activation : uint8_t { identity, sigmoid, silu, gelu_tanh };

/// Some channels of a causal convolution. Both arrays have rows that are `stride` apart.
struct Filter {
  const float* weights;  ///< [taps], the last for the newest token.
  float* history;        ///< [taps - 1]: the latest inputs, the oldest first.
  size_t taps;
  size_t stride;
};

/// One token of the gated delta rule, on a head's matrix S of [key_dim][value_dim]:
/// S *= decay, then S += key (rate x (value - key . S)), and the output is query . S.
struct DeltaStep {
  const float* query;
  const float* key;
  const float* value;
  float decay;
  float rate;
  float* output;  ///< May be `value`.
};

/// The matrix is stored in strips of [key_dim][16], so that some columns stay in the first-level
/// cache for many tokens. Strips come in fours.
constexpr size_t kStripCols = 16;
static constexpr size_t delta_state_size(size_t key_dim, size_t value_dim) {
  return key_dim * round_up(value_dim, 4 * kStripCols);
}

constexpr size_t kLogitGroup = 16;

/// An activation is rounded to a level within plus and minus this.
constexpr int kLargestInputLevel = 127;

struct Kernels {
  /// What takes the place of kLargestInputLevel in the narrow forms.
  int largest_narrow_level;
  /// The room that `quantize` needs for each token.
  size_t (*quantized_bytes)(size_t cols, InputForm form);
  void (*quantize)(const InputRow& input, uint8_t* quantized);
  /// For the tiled and the rotated layout.
  void (*multiply_tiles)(const Product& product, size_t first_row, size_t end_row);
  /// For the flat and compact layouts.
  void (*multiply_rows)(const Product& product, size_t first_row, size_t end_row);
  /// These two are null in the scalar reference, which always computes every row.
  void (*make_sketch)(const sketch::Making& work, size_t first_row, size_t end_row);
  void (*bound_rows)(const sketch::Product& product, size_t first_row, size_t end_row);
  /// For compression.
  void (*add_outer_products)(const OuterProducts& work);

  const AttentionKernels* float_attention;
  const AttentionKernels* integer_attention;

  /// Filters one token's `x` in place, and adds it to the history.
  void (*convolve)(Filter filter, float* x, size_t size);
  void (*delta_rule)(float* state, size_t key_dim, size_t value_dim, const DeltaStep* steps,
                     size_t count);

  /// `out` may be `x`. Null weights are all ones.
  void (*rms_norm)(const float* x, const float* weights, float epsilon, size_t size, float* out);
  /// Turns each pair (x[i], x[i + half]) by the angle whose cosine and sine are given.
  void (*rotate)(float* x, const float* cosines, const float* sines, size_t half);
  /// gate = activation(gate) * up. A null `up` is all ones.
  void (*activate)(Activation activation, float* gate, const float* up, size_t size);
  /// x = cap * tanh(x / cap). What is not finite stays so.
  void (*soft_cap)(float* x, float cap, size_t size);
  void (*add)(float* sum, const float* addend, size_t size);
  void (*scale)(float* x, float factor, size_t size);

  bool (*are_finite)(const float* numbers, size_t size);
  /// Writes the largest of each kLogitGroup numbers.
  void (*group_maxima)(const float* x, size_t size, float* maxima);
  /// The sum of e^((x - top) x factor), where no x is above `top`.
  double (*sum_exponentials)(const float* x, size_t size, float top, float factor);

  /// XORs `size` bytes, a multiple of 4096, as 32-bit words: the speed of memory itself.
  /// `fetching` counts if there is one stream.
  uint32_t (*read_memory)(const uint8_t* bytes, size_t size, size_t streams, Fetching fetching);
  /// Runs the tier's dot product `rounds` times on each of some independent sums, with all numbers
  /// 1: the speed of arithmetic itself. The result is the total, and so counts the multiply-adds.
  uint64_t (*repeat_dots)(size_t rounds);
};

static constexpr const AttentionKernels& attention_of(const Kernels& kernels, KvType type) {
  return *(info(type).is_integer ? kernels.integer_attention : kernels.float_attention);
}

namespace portable {
/// The scalar reference.
extern const Kernels kKernels;
extern const AttentionKernels kFloatAttention;
extern const AttentionKernels kIntegerAttention;
/// The keys of the outlier channels, for every tier: they are few.
void store_outliers(const SegmentShape& shape, uint8_t* segment, size_t position, const float* key);
}  // namespace portable

}  // namespace lacuna
