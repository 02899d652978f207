// Names and sizes of encodings.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/weights/tensor.h"

namespace lacuna {

/// The names of the types that are writable.
std::vector<std::string> writable_dtypes();

/// These throw for an unknown name.
Dtype parse_dtype(std::string_view name);
Layout parse_layout(std::string_view name);

const char* layout_name(Layout layout);
std::string pattern_name(Pattern pattern);     ///< "2:4" or "dense"
std::string encoding_name(Encoding encoding);  ///< "int4 2:4 tiled"

/// The widest group that has a mask.
constexpr uint32_t kMaxGroupWidth = 32;

/// The bytes of one group's mask in the flat layout.
constexpr size_t mask_word_bytes(uint32_t m) { return m <= 8 ? 1 : m <= 16 ? 2 : 4; }

/// Whether the layout has this type and pattern, for rows of `cols` weights.
bool can_encode(Encoding encoding, uint64_t cols);

/// How a product's input is quantized. Flat and compact weights take it as floats.
std::optional<InputForm> input_form(Encoding encoding);

/// The bytes of a tensor's three parts, which are stored in this order.
struct Sections {
  uint64_t values = 0;
  uint64_t scales = 0;
  uint64_t masks = 0;
  [[nodiscard]] uint64_t total() const { return values + scales + masks; }
};

/// No overflow for up to 2^40 weights.
Sections section_sizes(Encoding encoding, uint64_t rows, uint64_t cols);

/// The bytes that a product with `tensor` reads.
uint64_t stored_bytes(const Tensor& tensor);

/// A view of sections that follow each other at `data`.
Tensor view_tensor(Encoding encoding, size_t rows, size_t cols, const uint8_t* data);

}  // namespace lacuna
