#include "formats/weights/encoding.h"

#include <bit>

#include "formats/base/error.h"
#include "formats/base/rounding.h"
#include "formats/weights/tiled.h"

namespace lacuna {
namespace {

constexpr std::array kLayoutNames{"flat", "compact", "tiled"};

}  // namespace

Dtype parse_dtype(std::string_view name) {
  for (const DtypeInfo& known : kDtypes) {
    if (name == known.name) return known.dtype;
  }
  fail(ErrorKind::unsupported, "unknown dtype ", quote(name),
       "; expected fp32, fp16, bf16, fp64, int8 or int4");
}

Layout parse_layout(std::string_view name) {
  for (size_t code = 0; code < kLayoutNames.size(); ++code) {
    if (name == kLayoutNames[code]) return static_cast<Layout>(code);
  }
  fail(ErrorKind::unsupported, "unknown layout ", quote(name), "; a newer Lacuna may read it");
}

const char* layout_name(Layout layout) { return kLayoutNames[static_cast<size_t>(layout)]; }

std::string pattern_name(Pattern pattern) {
  return pattern == Pattern{} ? "dense" : concat(pattern.n, ':', pattern.m);
}

std::string encoding_name(Encoding encoding) {
  return concat(info(encoding.dtype).name, ' ', pattern_name(encoding.pattern), ' ',
                layout_name(encoding.layout));
}

bool can_encode(Encoding encoding, uint64_t cols) {
  const Pattern pattern = encoding.pattern;
  const bool is_sparse = pattern.n >= 1 && pattern.n <= pattern.m;
  switch (encoding.layout) {
    case Layout::flat:
      return pattern == Pattern{} || is_sparse;
    case Layout::compact:
      return is_sparse && std::has_single_bit(pattern.m) && pattern.m <= kMaxGroupWidth &&
             cols % pattern.m == 0 && encoding.dtype != Dtype::fp64;
    case Layout::tiled:
      return info(encoding.dtype).is_integer &&
             (pattern == Pattern{} || pattern == Pattern{2, 4} || pattern == Pattern{4, 8});
  }
  return false;
}

Sections section_sizes(Encoding encoding, uint64_t rows, uint64_t cols) {
  const auto [n, m] = encoding.pattern;
  if (encoding.layout == Layout::tiled) {
    const uint64_t blocks = divide_up(cols, tiled::kBlockCols);
    const uint64_t tile = tiled::kTileHeadBytes + blocks * tiled::block_bytes(encoding.dtype, m);
    return {.values = divide_up(rows, tiled::kTileRows) * tile};
  }
  Sections sizes;
  uint64_t stored = rows * cols;
  if (encoding.layout == Layout::compact) {
    stored = stored / m * n;
    sizes.masks = rows * divide_up(cols, 8);
  } else if (m != 0 && m <= kMaxGroupWidth) {
    sizes.masks = divide_up(stored, m) * mask_word_bytes(m);
  }
  sizes.values = divide_up(stored * info(encoding.dtype).bits, 8);
  if (info(encoding.dtype).is_integer) {
    const uint64_t groups = encoding.group_size == 0 ? 1 : divide_up(stored, encoding.group_size);
    sizes.scales = groups * sizeof(float);
  }
  return sizes;
}

uint64_t stored_bytes(const Tensor& tensor) {
  const Sections sizes = section_sizes(tensor.encoding, tensor.rows, tensor.cols);
  return sizes.total() - (tensor.masks == nullptr ? sizes.masks : 0);
}

Tensor view_tensor(Encoding encoding, size_t rows, size_t cols, const uint8_t* data) {
  const Sections sizes = section_sizes(encoding, rows, cols);
  return {.encoding = encoding,
          .rows = rows,
          .cols = cols,
          .values = data,
          .scales = sizes.scales == 0 ? nullptr : data + sizes.values,
          .masks = sizes.masks == 0 ? nullptr : data + sizes.values + sizes.scales};
}

}  // namespace lacuna
