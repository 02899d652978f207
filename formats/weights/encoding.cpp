#include "formats/weights/encoding.h"

#include <algorithm>
#include <bit>

#include "formats/base/error.h"
#include "formats/base/rounding.h"
#include "formats/weights/rotated.h"

namespace lacuna {
namespace {

constexpr std::pair<Layout, const char*> kLayoutNames[] = {{Layout::flat, "flat"},
                                                           {Layout::compact, "compact"},
                                                           {Layout::tiled, "tiled"},
                                                           {Layout::rotated, "rotated"}};

}  // namespace

std::vector<std::string> writable_dtypes() {
  std::vector<std::string> names;
  for (const WeightType& type : kWeightTypes) {
    if (type.is_writable) names.emplace_back(type.name);
  }
  return names;
}

Dtype parse_dtype(std::string_view name) {
  std::string names;
  for (const WeightType& known : kWeightTypes) {
    if (name == known.name) return known.dtype;
    names += concat(names.empty() ? "" : ", ", known.name);
  }
  fail(ErrorKind::unsupported, "unknown dtype ", quote(name), "; expected one of ", names);
}

Layout parse_layout(std::string_view name) {
  for (const auto& [layout, known] : kLayoutNames) {
    if (name == known) return layout;
  }
  fail(ErrorKind::unsupported, "unknown layout ", quote(name), "; a newer Lacuna may read it");
}

const char* layout_name(Layout layout) {
  return std::ranges::find(kLayoutNames, layout, [](auto row) { return row.first; })->second;
}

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
  const bool fits_rows = info(encoding.dtype).layouts.rows;
  switch (encoding.layout) {
    case Layout::flat:
      return fits_rows && (pattern == Pattern{} || is_sparse);
    case Layout::compact:
      return fits_rows && is_sparse && std::has_single_bit(pattern.m) &&
             pattern.m <= kMaxGroupWidth && cols % pattern.m == 0 && encoding.dtype != Dtype::fp64;
    case Layout::rotated:
      return rotated::find_format(encoding.dtype) != nullptr && pattern == Pattern{} &&
             cols <= rotated::kMaxCols;
    case Layout::tiled:
      const TileFormat* format = tiled::find_format(encoding);
      if (format == nullptr) return false;
      const bool is_padded = has_row_scales(*format) && !has_long_groups(*format);
      return is_padded || cols % (tiled::span_blocks(*format) * tiled::kBlockCols) == 0;
  }
  return false;
}

std::optional<InputForm> input_form(Encoding encoding) {
  if (encoding.layout == Layout::rotated) return rotated::input_form(info(encoding.dtype).bits);
  if (encoding.layout == Layout::tiled) return tiled::format_of(encoding).input;
  return std::nullopt;
}

Sections section_sizes(Encoding encoding, uint64_t rows, uint64_t cols) {
  const auto [n, m] = encoding.pattern;
  if (encoding.layout == Layout::tiled) {
    const uint64_t tile = tiled::tile_bytes(tiled::format_of(encoding), cols);
    return {.values = divide_up(rows, tiled::kTileRows) * tile};
  }
  if (encoding.layout == Layout::rotated) {
    const auto width = static_cast<size_t>(cols);
    const uint64_t tile = rotated::tile_bytes(*rotated::find_format(encoding.dtype), width);
    return {.values = rotated::factors_bytes(width) + divide_up(rows, tiled::kTileRows) * tile};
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
