#include "formats/archive.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {

void Payload::verify() const {
  if (checksum && *checksum != checksum_of(bytes)) {
    fail(ErrorKind::malformed, "its checksum is wrong: the bytes are damaged");
  }
}

void StoredTensor::verify() const {
  about("its header", [&] { header.verify(); });
  payload.verify();
}

void Archive::absorb(Archive&& part) {
  std::ranges::move(part.tensors, std::back_inserter(tensors));
  std::ranges::move(part.foreign, std::back_inserter(foreign));
  std::ranges::move(part.files, std::back_inserter(files));
  if (tensors.size() > kMaxTensors) {
    fail(ErrorKind::unsupported, "more than the limit of ", kMaxTensors, " tensors");
  }
}

Shape read_shape(const JsonField& field) {
  if (!field.present()) field.reject("a list of dimensions");
  std::vector<uint64_t> dimensions;
  for (const JsonField& item : field.items(kMaxRank)) {
    dimensions.push_back(item.integer(dimensions.size() == 1 ? 0 : 1, kMaxTensorWeights));
  }
  if (dimensions.size() == 2 && dimensions[1] <= 1) dimensions.pop_back();

  Shape shape;
  for (const uint64_t dimension : dimensions) {
    shape = {.rows = shape.rows * shape.cols, .cols = dimension};
    if (dimension == 0 || shape.rows > kMaxTensorWeights / dimension) {
      field.reject("a shape of 1 to 2^40 weights");
    }
  }
  return shape;
}

void refuse_overlaps(std::vector<NamedBytes> tensors) {
  std::erase_if(tensors, [](const NamedBytes& one) { return one.bytes.empty(); });
  std::ranges::sort(tensors, {}, [](const NamedBytes& one) { return one.bytes.data(); });
  for (size_t i = 1; i < tensors.size(); ++i) {
    const auto& [earlier_name, earlier] = tensors[i - 1];
    if (earlier.data() + earlier.size() <= tensors[i].bytes.data()) continue;
    fail(ErrorKind::malformed, "the data of the tensors ", quote(earlier_name), " and ",
         quote(tensors[i].name), " overlap; the file is damaged");
  }
}

}  // namespace lacuna
