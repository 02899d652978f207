#include "formats/safetensors/bitmask_tensors.h"

#include <map>

#include "formats/base/error.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

using Parts = std::map<std::string, ForeignTensor>;

Bytes take(Parts& parts, const std::string& name, std::string_view dtype, uint64_t size) {
  const auto part = parts.extract(name);
  if (part.empty()) fail(ErrorKind::malformed, "tensor ", quote(name), " is missing");
  if (part.mapped().dtype != dtype || part.mapped().bytes.size() != size) {
    fail(ErrorKind::malformed, "tensor ", quote(name), ": expected ", size, " bytes of ", dtype,
         ", found ", part.mapped().bytes.size(), " of ", quote(part.mapped().dtype));
  }
  return part.mapped().bytes;
}

void join(StoredTensor& stored, const std::string& stem, Parts& parts) {
  Tensor& tensor = stored.tensor;
  const Bytes shape = take(parts, stem + ".shape", "I64", 2 * sizeof(int64_t));
  const Encoding encoding{tensor.encoding.dtype, Layout::compact, {2, 4}};
  const size_t cols = 2 * tensor.cols;
  if (load<uint64_t>(shape.data()) != tensor.rows || load<uint64_t>(&shape[8]) != cols ||
      !can_encode(encoding, cols)) {
    fail(ErrorKind::malformed, "tensor ", quote(stored.name), " is not half of a 2:4 matrix of ",
         load<int64_t>(shape.data()), "x", load<int64_t>(&shape[8]));
  }
  const uint64_t mask_bytes = section_sizes(encoding, tensor.rows, cols).masks;
  tensor.masks = take(parts, stem + ".bitmask", "U8", mask_bytes).data();
  tensor.encoding = encoding;
  tensor.cols = cols;
  stored.name = stem.ends_with(".weight") ? stem : stem + ".weight";
}

}  // namespace

void join_bitmask_tensors(Archive& archive) {
  constexpr std::string_view kSuffix = ".compressed";
  Parts parts;
  for (const ForeignTensor& part : archive.foreign) parts.emplace(part.name, part);
  for (StoredTensor& stored : archive.tensors) {
    if (!stored.name.ends_with(kSuffix)) continue;
    const std::string stem = stored.name.substr(0, stored.name.size() - kSuffix.size());
    // Row offsets mark the unstructured form, which the config's check refuses by name.
    if (!parts.contains(stem + ".row_offsets")) join(stored, stem, parts);
  }
  std::erase_if(archive.foreign, [&](const auto& part) { return !parts.contains(part.name); });
}

}  // namespace lacuna
