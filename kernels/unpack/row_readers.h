// Readers turn the flat and compact layouts into vectors of floats, with zeros for pruned weights.
// `read(start, offset)` takes row * cols + col in two parts, so that reads at constant offsets
// share their arithmetic. Both col and offset are divisible by the vector's length.
#pragma once

#include "kernels/prefetch.h"
#include "kernels/unpack/widen.h"
#if defined(__AVX512F__)
#include "kernels/x86/expand.h"
#endif

namespace lacuna::LACUNA_TIER {

/// At most 8 lanes, so that a vector never spans two bytes of a bit mask.
using RowFloats = hn::CappedTag<float, 8>;
using RowVector = hn::Vec<RowFloats>;
constexpr size_t kRowLanes = hn::MaxLanes(RowFloats());

/// How far a row is fetched ahead of its reader, in bytes.
constexpr size_t kRowPrefetchBytes = 1024;
constexpr size_t kMaskPrefetchBytes = 256;

/// The scales of integers, where a whole vector has just one.
class RowScaleReader {
 public:
  static bool can_read(const Tensor& tensor) {
    const size_t width = group_width(tensor);
    return !info(tensor.encoding.dtype).is_integer || tensor.encoding.group_size == 0 ||
           (width != 0 && width % kRowLanes == 0 && tensor.cols % kRowLanes == 0);
  }

  explicit RowScaleReader(const Tensor& tensor)
      : scales_(tensor.scales),
        width_(tensor.encoding.group_size == 0 ? ~(~size_t{0} >> 1) : group_width(tensor)),
        shift_((width_ & (width_ - 1)) == 0 && width_ != 0 ? __builtin_ctzll(width_) : 0) {}

  template <Dtype kDtype>
  [[nodiscard]] HWY_INLINE RowVector apply(RowVector values, size_t index) const {
    if constexpr (!info(kDtype).is_integer) return values;
    const size_t group = shift_ != 0 ? index >> shift_ : index / width_;
    return hn::Mul(values, hn::Set(RowFloats(), load_scalar<float>(scales_ + 4 * group)));
  }

 private:
  /// The columns that share a scale; 0 if a scale ends within a group of the pattern.
  static HWY_NOINLINE size_t group_width(const Tensor& tensor) {
    const Encoding& encoding = tensor.encoding;
    if (encoding.layout == Layout::flat) return encoding.group_size;
    if (encoding.group_size % encoding.pattern.n != 0) return 0;
    return encoding.group_size / encoding.pattern.n * encoding.pattern.m;
  }

  const uint8_t* scales_;
  size_t width_;
  int shift_;
};

/// A vector of these takes one or two instructions.
template <Dtype kDtype>
constexpr bool kIsQuickFloat = kDtype == Dtype::fp32 || kDtype == Dtype::bf16 ||
                               (kDtype == Dtype::fp16 && kHasFp16);

enum class MaskForm {
  none,
  nibbles,  ///< M = 4, in rows of whole groups: half of each byte is used.
  bits,     ///< M = 8, 16 or 32, in rows of whole bytes: one bit after another.
  words,    ///< Anything else: the bits are gathered group by group.
};

template <Dtype kDtype, MaskForm kMaskForm>
class FlatReader {
 public:
  static constexpr size_t kBits = kBitsOf<kDtype>;
  static constexpr size_t kBitsPerColumn = kBits;
  static constexpr bool kIsQuick = kIsQuickFloat<kDtype> && kMaskForm != MaskForm::words;
  static constexpr bool kReadsAnyWidth = kIsQuickFloat<kDtype> && kMaskForm == MaskForm::none;

  explicit FlatReader(const Tensor& tensor)
      : values_(tensor.values),
        masks_(tensor.masks),
        m_(tensor.encoding.pattern.m),
        scales_(tensor) {}

  /// The same reader for the weights from `start` on, a multiple of 8. It is for quick ones.
  [[nodiscard]] HWY_INLINE FlatReader from(size_t start) const {
    FlatReader later = *this;
    later.values_ += start * kBits / 8;
    if constexpr (kMaskForm != MaskForm::none)
      later.masks_ += start / (kMaskForm == MaskForm::nibbles ? 4 : 8);
    return later;
  }

  template <class D>
  [[nodiscard]] HWY_INLINE hn::Vec<D> read_wide(size_t start, size_t offset) const {
    return widen<kDtype>(D(), values_, start + offset);
  }

  [[nodiscard]] HWY_INLINE RowVector read(size_t start, size_t offset) const {
    const RowFloats d;
    const size_t index = start + offset;
    const RowVector weights = scales_.apply<kDtype>(widen<kDtype>(d, values_, index), index);
    if constexpr (kMaskForm == MaskForm::none) return weights;
    static constexpr uint32_t kByteBits[] = {1, 2, 4, 8, 0x10, 0x20, 0x40, 0x80};
    static constexpr uint32_t kNibbleBits[] = {1, 2, 4, 8, 0x100, 0x200, 0x400, 0x800};
    const hn::RebindToUnsigned<RowFloats> words;
    const auto lane_bits =
        hn::LoadU(words, kMaskForm == MaskForm::nibbles ? kNibbleBits : kByteBits);
    const auto kept = hn::TestBit(mask_in_every_lane(index), lane_bits);
    return hn::IfThenElseZero(hn::RebindMask(d, kept), weights);
  }

  HWY_INLINE void fetch_ahead(size_t index) const {
    prefetch(values_, index / 2 * (kBitsOf<kDtype> / 4) + kRowPrefetchBytes);
    if constexpr (kMaskForm == MaskForm::nibbles) prefetch(masks_, index / 4 + kMaskPrefetchBytes);
    if constexpr (kMaskForm == MaskForm::bits) prefetch(masks_, index / 8 + kMaskPrefetchBytes);
  }

 private:
  using Words = hn::RebindToUnsigned<RowFloats>;

  /// Narrow lanes are broadcast straight from memory; their copies in the high bits do no harm.
  template <class Lane>
  static HWY_INLINE hn::Vec<Words> broadcast(const uint8_t* source) {
    return hn::BitCast(Words(), hn::Set(hn::Repartition<Lane, Words>(), load_scalar<Lane>(source)));
  }

  [[nodiscard]] HWY_INLINE hn::Vec<Words> mask_in_every_lane(size_t index) const {
    if constexpr (kMaskForm == MaskForm::nibbles) {
      return kRowLanes == 8 ? broadcast<uint16_t>(masks_ + index / 4)
                            : broadcast<uint8_t>(masks_ + index / 4);
    } else if constexpr (kMaskForm == MaskForm::bits) {
      return kRowLanes == 8 ? broadcast<uint8_t>(masks_ + index / 8)
                            : hn::Set(Words(), uint32_t{masks_[index / 8]} >> index % 8);
    } else {
      return hn::Set(Words(), gather_mask(index));
    }
  }

  [[nodiscard]] HWY_INLINE uint32_t gather_mask(size_t index) const {
    uint64_t bits = 0;
    size_t skip = index % m_;
    for (size_t group = index / m_, count = 0; count < kRowLanes; ++group) {
      const uint64_t word = m_ <= 8    ? masks_[group]
                            : m_ <= 16 ? load_scalar<uint16_t>(masks_ + 2 * group)
                                       : load_scalar<uint32_t>(masks_ + 4 * group);
      bits |= (word & ((uint64_t{1} << m_) - 1)) >> skip << count;
      count += m_ - skip;
      skip = 0;
    }
    return static_cast<uint32_t>(bits);
  }

  const uint8_t* values_;
  const uint8_t* masks_;
  size_t m_;
  RowScaleReader scales_;
};

/// For each mask of some columns, the byte shuffle that moves four kept numbers to their columns.
/// One of 2 bytes becomes the high half of a float, as bf16 does.
template <unsigned kCols, unsigned kBytes>
struct Spreads {
  constexpr Spreads() {
    for (unsigned mask = 0; mask < 1U << kCols; ++mask) {
      for (unsigned byte = 0; byte < 4 * kCols; ++byte) {
        const unsigned bit = 1U << byte / 4;
        const auto before = static_cast<unsigned>(__builtin_popcount(mask & (bit - 1)));
        const bool is_zero = (mask & bit) == 0 || byte % 4 < 4 - kBytes;
        shuffles[mask][byte] =
            static_cast<uint8_t>(is_zero ? 0x80 : kBytes * (before % 4) + byte % kBytes);
      }
    }
  }
  alignas(4 * kCols) uint8_t shuffles[1U << kCols][4 * kCols] = {};
};
template <unsigned kCols, unsigned kBytes = 4>
static constexpr Spreads<kCols, kBytes> kSpreads;

/// A compact reader may look this many values past a row's last, more so under a damaged mask.
constexpr size_t kCompactOverread = 40;

/// For rows of whole mask bytes. `kTwoOfFour` spares counting bits.
template <Dtype kDtype, bool kTwoOfFour>
class CompactReader {
 public:
  static constexpr size_t kBits = kBitsOf<kDtype>;
  static constexpr size_t kBitsPerColumn = kBits / 2;  ///< For most patterns.
  static constexpr bool kIsQuick = kIsQuickFloat<kDtype> && kTwoOfFour;
  static constexpr bool kReadsAnyWidth = kIsQuickFloat<kDtype>;

  explicit CompactReader(const Tensor& tensor)
      : values_(tensor.values),
        masks_(tensor.masks),
        n_(tensor.encoding.pattern.n),
        m_shift_(__builtin_ctz(tensor.encoding.pattern.m)),
        scales_(tensor) {}

  /// The same reader for the weights from `start` on, a multiple of 8. It is for quick ones.
  [[nodiscard]] HWY_INLINE CompactReader from(size_t start) const {
    CompactReader later = *this;
    later.values_ += start / 2 * kBits / 8;
    later.masks_ += start / 8;
    return later;
  }

  template <class D>
  [[nodiscard]] HWY_INLINE hn::Vec<D> read_wide(size_t start, size_t offset) const {
    const size_t first = kTwoOfFour ? start / 2 + offset / 2 : values_before(start + offset);
    return expand(widen<kDtype>(D(), values_, first),
                  load_scalar<uint16_t>(masks_ + start / 8 + offset / 8));
  }

  template <class D = RowFloats>
  [[nodiscard]] HWY_INLINE RowVector read(size_t start, size_t offset) const {
    const size_t index = start + offset;
    const hn::Repartition<uint8_t, D> bytes;
    const hn::Full128<uint8_t> quad;
    const unsigned mask =
        kRowLanes == 8 ? masks_[start / 8 + offset / 8] : masks_[index / 8] >> index % 8;
    const size_t first = kTwoOfFour ? start / 2 + offset / 2 : values_before(index);
    const auto spread = [&](unsigned bits) { return hn::Load(quad, kSpreads<4>.shuffles[bits]); };
    if constexpr (kDtype == Dtype::bf16 && kTwoOfFour) {
      constexpr unsigned kCols = hn::MaxLanes(D());
      const auto four =
          hn::Set(hn::Repartition<uint64_t, D>(), load_scalar<uint64_t>(values_ + 2 * first));
      const auto shuffle = hn::Load(bytes, kSpreads<kCols, 2>.shuffles[mask % (1U << kCols)]);
      return hn::BitCast(D(), hn::TableLookupBytesOr0(hn::BitCast(bytes, four), shuffle));
    } else if constexpr (hn::MaxLanes(D()) == 4) {
      return finish<D>(hn::TableLookupBytesOr0(four_values(first), spread(mask & 0xF)), index);
    } else if constexpr (kTwoOfFour) {
      const auto values = four_values_twice(bytes, first);
      return finish<D>(hn::TableLookupBytesOr0(values, hn::Load(bytes, kSpreads<8>.shuffles[mask])),
                       index);
    } else {
      const auto values =
          hn::Combine(bytes, four_values(first + count_bits(mask & 0xF)), four_values(first));
      const auto spreads = hn::Combine(bytes, spread(mask >> 4), spread(mask & 0xF));
      return finish<D>(hn::TableLookupBytesOr0(values, spreads), index);
    }
  }

  HWY_INLINE void fetch_ahead(size_t index) const {
    const size_t value = kTwoOfFour ? index / 2 : (index >> m_shift_) * n_;
    prefetch(values_, value / 2 * (kBitsOf<kDtype> / 4) + kRowPrefetchBytes);
    prefetch(masks_, index / 8 + kMaskPrefetchBytes);
  }

 private:
  static HWY_INLINE size_t count_bits(uint32_t bits) {
    return static_cast<size_t>(__builtin_popcount(bits));
  }

  [[nodiscard]] HWY_INLINE size_t values_before(size_t index) const {
    const size_t group = index >> m_shift_;
    size_t count = group * n_;
    for (size_t col = group << m_shift_; col < index; col += kRowLanes) {
      count += count_bits((masks_[col / 8] >> col % 8) & ((1U << kRowLanes) - 1));
    }
    return count;
  }

  [[nodiscard]] HWY_INLINE auto four_values(size_t first) const {
    return hn::BitCast(hn::Full128<uint8_t>(), widen<kDtype>(hn::Full128<float>(), values_, first));
  }

  /// A shuffle stays within its half of the vector, so each half needs all four.
  template <class Bytes>
  [[nodiscard]] HWY_INLINE auto four_values_twice(Bytes bytes, size_t first) const {
    const hn::Repartition<uint64_t, Bytes> quads;
    if constexpr (kDtype == Dtype::fp32) {
      return hn::LoadDup128(bytes, values_ + 4 * first);
    } else if constexpr (kDtype == Dtype::fp16) {
      const hn::Repartition<float, Bytes> floats;
      const auto four =
          hn::Set(hn::Half<decltype(quads)>(), load_scalar<uint64_t>(values_ + 2 * first));
      return hn::BitCast(
          bytes,
          hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(floats)>(), four)));
    } else {
      return hn::Combine(bytes, four_values(first), four_values(first));
    }
  }

  template <class D, class Spread>
  [[nodiscard]] HWY_INLINE RowVector finish(Spread spread, size_t index) const {
    return scales_.apply<kDtype>(hn::BitCast(D(), spread), index);
  }

  const uint8_t* values_;
  const uint8_t* masks_;
  size_t n_;
  int m_shift_;
  RowScaleReader scales_;
};

}  // namespace lacuna::LACUNA_TIER
