// What the readers of model files return.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/base/checksum.h"
#include "formats/base/json_field.h"
#include "formats/base/mapped_file.h"
#include "formats/weights/packed_tensor.h"

namespace lacuna {

// Llama 3.1 405B has 1,137 tensors of up to 2^31 weights, listed in 250 KB.
constexpr size_t kMaxIndexBytes = size_t{16} << 20;
constexpr size_t kMaxTensors = 65536;
constexpr size_t kMaxRank = 8;
constexpr uint64_t kMaxTensorWeights = uint64_t{1} << 40;

/// Bytes that a version-2 file vouches for.
struct Payload {
  Bytes bytes;
  std::optional<uint64_t> checksum = std::nullopt;

  /// Throws if the checksum is wrong. It reads all the bytes.
  void verify() const;
};

/// Makes some rows of a tensor that no file holds as it is needed. They start at a multiple of 16,
/// and the encoding has no masks or scales apart, so the bands' bytes join to those of the whole.
/// Threads may call it at once.
using BandMaker = std::function<PackedTensor(size_t first_row, size_t rows)>;

struct StoredTensor {
  std::string name;
  Tensor tensor;  ///< One row if the file gives a vector, or no usable shape.
  Payload payload;
  Payload header = {};          ///< In a .tbm file: all between the previous payload and this one.
  bool mask_set_aside = false;  ///< It had the wrong size; the zeros in the values count.
  BandMaker make =
      nullptr;  ///< If there is one, `tensor` has an encoding and a shape, but no values.

  /// Throws if a checksum is wrong. It reads all the bytes.
  void verify() const;
};

/// A safetensors entry whose type is none of the float types.
struct ForeignTensor {
  std::string name;
  std::string dtype;
  Bytes bytes;
};

/// In the index of a GGUF file's copy in the cache: the `path` and the `stamp` of that file.
constexpr const char* kRepackedKey = "repacked";

enum class Container { safetensors, gguf, tbm_1, tbm_2 };  // Later versions only add encodings.

struct Archive {
  Container container;
  /// A .tbm file's index, or a folder's manifest. For GGUF, the member "gguf" has its metadata.
  Json index = {};
  bool has_index_checksum = false;  ///< If so, it was right.
  std::vector<StoredTensor> tensors = {};
  std::vector<ForeignTensor> foreign = {};  ///< Refused later, so that the config can say why.
  std::optional<Payload> tokenizer = std::nullopt;
  std::vector<MappedFile> files = {};  ///< What the views point into, unless the caller owns that.

  /// Takes over the tensors and files of another part of the same model.
  void absorb(Archive&& part);
};

struct Shape {
  uint64_t rows = 1;
  uint64_t cols = 1;
};

/// Reads a list of dimensions. [n], [n, 1] and [n, 0] are all one row of n.
Shape read_shape(const JsonField& field);

struct NamedBytes {
  std::string_view name;
  Bytes bytes;
};

/// Throws if two tensors of one file share a byte.
void refuse_overlaps(std::vector<NamedBytes> tensors);

}  // namespace lacuna
