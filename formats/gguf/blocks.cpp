#include "formats/gguf/blocks.h"

#include "formats/base/error.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

constexpr GgufType kGgufTypes[] = {
    {0, "F32", 1, 4, {Dtype::fp32}},
    {1, "F16", 1, 2, {Dtype::fp16}},
    {30, "BF16", 1, 2, {Dtype::bf16}},
};

}  // namespace

const GgufType& find_gguf_type(uint32_t code) {
  for (const GgufType& type : kGgufTypes) {
    if (type.code == code) return type;
  }
  fail(ErrorKind::unsupported, "the type ", code, " is not implemented");
}

void repack_row(const GgufType& type, const uint8_t* blocks, PackedTensor& target, size_t row) {
  std::vector<float> weights(target.view().cols);
  decode(view_tensor(type.encoding, 1, weights.size(), blocks), 0, 0, weights.size(),
         weights.data());
  target.write_values(row, weights.data());
}

}  // namespace lacuna
