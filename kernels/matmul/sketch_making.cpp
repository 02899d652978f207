// Makes a sketch. A lane is a row, so the transform needs no shuffles.
#include "kernels/elementwise/hadamard.h"
#include "kernels/unpack/columns.h"

namespace lacuna::LACUNA_TIER {
namespace {

/// Of the four levels that suit normal numbers best, in standard deviations (Max, 1960).
constexpr float kSketchStep = 0.996F;
/// The part of a row's size that counts as an error too, since the exact product rounds its input.
constexpr float kErrorOfExact = 0.02F;

/// The stages between `kCount` columns that lie `gap` apart. `scales` may be null.
template <size_t kCount>
HWY_INLINE void transform_columns(float* columns, size_t width, size_t gap, const float* scales) {
  const Floats d;
  for (size_t start = 0; start < width; start += kCount * gap) {
    for (size_t first = start; first < start + gap; ++first) {
      FloatVector vectors[kCount];
      unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
        const size_t col = first + kIndex * gap;
        vectors[kIndex] = hn::LoadU(d, columns + col * kLanes);
        if (scales != nullptr) vectors[kIndex] = hn::Mul(vectors[kIndex], hn::Set(d, scales[col]));
      });
      transform_across(vectors);
      unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
        hn::StoreU(vectors[kIndex], d, columns + (first + kIndex * gap) * kLanes);
      });
    }
  }
}

HWY_INLINE void rotate_columns(float* columns, size_t cols, const float* scales) {
  __builtin_memset(columns + cols * kLanes, 0,
                   (rotated::padded_cols(cols) - cols) * kLanes * sizeof(float));
  rotated::for_each_transform(cols, [&](size_t col, size_t width) LACUNA_INLINE_LAMBDA {
    float* own = columns + col * kLanes;
    transform_columns<8>(own, width, 1, scales + col);
    transform_columns<8>(own, width, 8, nullptr);
    unroll<3>([&]<size_t kStages>() LACUNA_INLINE_LAMBDA {
      if (width == 128 << kStages) transform_columns<2 << kStages>(own, width, 64, nullptr);
    });
  });
}

/// Over one transform's columns, with w in steps, and q its level.
struct RoundingSums {
  FloatVector ww;
  FloatVector wq;
  FloatVector qq;
};

/// Writes the planes of `width` columns.
HWY_INLINE RoundingSums round_columns(const float* columns, size_t width, FloatVector inverse_step,
                                      uint8_t* planes) {
  const Floats d;
  const Words words;
  // Even and odd columns have their own, so that they do not wait for each other.
  RoundingSums sums[2] = {{hn::Zero(d), hn::Zero(d), hn::Zero(d)},
                          {hn::Zero(d), hn::Zero(d), hn::Zero(d)}};
  for (size_t first = 0; first < width; first += 16, planes += tiled::kPlaneBytes) {
    WordVector plane = hn::Zero(words);
    unroll<16>([&]<size_t kCol>() LACUNA_INLINE_LAMBDA {
      const FloatVector w = hn::Mul(hn::LoadU(d, columns + (first + kCol) * kLanes), inverse_step);
      const FloatVector raised = hn::Add(w, hn::Set(d, 2));
      const WordVector code =
          hn::ConvertTo(words, hn::Min(hn::Max(raised, hn::Zero(d)), hn::Set(d, 3)));
      const FloatVector q = hn::Sub(hn::ConvertTo(d, code), hn::Set(d, 1.5F));
      plane = hn::Or(plane, hn::ShiftLeft<kCol % 4 * 8 + kCol / 4 * 2>(code));
      RoundingSums& own = sums[kCol % 2];
      own = {hn::MulAdd(w, w, own.ww), hn::MulAdd(w, q, own.wq), hn::MulAdd(q, q, own.qq)};
    });
    hn::StoreU(hn::BitCast(Octets(), plane), Octets(), reinterpret_cast<int8_t*>(planes));
  }
  return {hn::Add(sums[0].ww, sums[1].ww), hn::Add(sums[0].wq, sums[1].wq),
          hn::Add(sums[0].qq, sums[1].qq)};
}

struct MeanSquares {
  FloatVector before;
  FloatVector after;
};

HWY_INLINE MeanSquares center_columns(float* columns, size_t cols, const float* means) {
  const Floats d;
  MeanSquares sums[2] = {{hn::Zero(d), hn::Zero(d)}, {hn::Zero(d), hn::Zero(d)}};
  for (size_t first = 0; first < cols; first += 2) {
    unroll<2>([&]<size_t kCol>() LACUNA_INLINE_LAMBDA {
      float* column = columns + (first + kCol) * kLanes;
      const FloatVector before = hn::LoadU(d, column);
      const FloatVector after = hn::Sub(before, hn::Set(d, means[first + kCol]));
      hn::StoreU(after, d, column);
      sums[kCol] = {hn::MulAdd(before, before, sums[kCol].before),
                    hn::MulAdd(after, after, sums[kCol].after)};
    });
  }
  const FloatVector share = hn::Set(d, 1 / static_cast<float>(cols));
  return {hn::Mul(hn::Add(sums[0].before, sums[1].before), share),
          hn::Mul(hn::Add(sums[0].after, sums[1].after), share)};
}

HWY_INLINE void sketch_vector(const sketch::Making& work, size_t row) {
  const Floats d;
  const size_t cols = rotated::padded_cols(work.weights->cols);
  float* columns = work.scratch;
  read_columns(*work.weights, row, columns, columns + cols * kLanes);
  if (work.weights->encoding.layout != Layout::rotated)
    rotate_columns(columns, work.weights->cols, work.column_scales);
  const MeanSquares squares = center_columns(columns, cols, work.rotated_mean);
  const FloatVector tiny = hn::Set(d, 1e-30F);
  const FloatVector step = hn::MulAdd(hn::Sqrt(squares.after), hn::Set(d, kSketchStep), tiny);

  uint8_t* tile = work.tiles + row / tiled::kTileRows * sketch::tile_bytes(cols);
  uint8_t* lanes = tile + row % tiled::kTileRows * sizeof(float);
  RoundingSums sums[sketch::kMaxCols / rotated::kWidestTransform + 3];
  FloatVector ww = hn::Zero(d);
  FloatVector wq = tiny;
  RoundingSums* next = sums;
  rotated::for_each_transform(cols, [&](size_t col, size_t width) LACUNA_INLINE_LAMBDA {
    *next =
        round_columns(columns + col * kLanes, width, hn::Div(hn::Set(d, 1), step),
                      lanes + sketch::kHeadBytes + col / tiled::kBlockCols * sketch::kBlockBytes);
    ww = hn::Add(ww, next->ww);
    wq = hn::Add(wq, next->wq);
    ++next;
  });
  const FloatVector stretch = hn::Div(ww, wq);
  // An input may lie wholly within one transform, so the worst one counts.
  FloatVector worst = hn::Zero(d);
  next = sums;
  rotated::for_each_transform(cols, [&](size_t /*col*/, size_t width) LACUNA_INLINE_LAMBDA {
    const RoundingSums& own = *next++;
    const FloatVector error =
        hn::MulAdd(hn::MulSub(stretch, own.qq, hn::Add(own.wq, own.wq)), stretch, own.ww);
    worst = hn::Max(worst, hn::Mul(error, hn::Set(d, 1 / static_cast<float>(width))));
  });
  const FloatVector variance = hn::MulAdd(squares.before, hn::Set(d, kErrorOfExact * kErrorOfExact),
                                          hn::Mul(worst, hn::Mul(step, step)));
  hn::StoreU(hn::Mul(stretch, step), d, reinterpret_cast<float*>(lanes));
  hn::StoreU(hn::Sqrt(variance), d, reinterpret_cast<float*>(lanes + rotated::kScalesBytes));
}

}  // namespace

HWY_FLATTEN void make_sketch(const sketch::Making& work, size_t first_row, size_t end_row) {
  for (size_t row = first_row; row < end_row; row += kLanes) sketch_vector(work, row);
}

}  // namespace lacuna::LACUNA_TIER
