#include "formats/gguf/blocks.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {
namespace {

using tiled::RowSpan;

/// GGUF packs numbers of `kWidth` bits by runs. The low bits of `kRun` bytes are one run of
/// numbers, their next bits are the next run, and so on; then come the next `kRun` bytes. This adds
/// `kCount` such numbers to `out`, from bit `first_bit` of each.
template <size_t kCount, unsigned kWidth, size_t kRun>
void add_runs(const uint8_t* bytes, uint8_t* out, unsigned first_bit = 0) {
  using Word = std::conditional_t<kRun % 8 == 0, uint64_t, uint8_t>;
  constexpr auto kMask = static_cast<Word>(((1U << kWidth) - 1) * 0x0101010101010101U);
  for (const uint8_t* end = out + kCount; out < end; bytes += kRun) {
    for (unsigned shift = 0; shift < 8; shift += kWidth, out += kRun) {
      for (size_t i = 0; i < kRun; i += sizeof(Word)) {
        const Word bits = load<Word>(bytes + i) >> shift & kMask;
        store(out + i, static_cast<Word>(load<Word>(out + i) | bits << first_bit));
      }
    }
  }
}

/// The K types subtract their minimums, and tiles add them.
uint16_t load_negated(const uint8_t* fp16) { return load<uint16_t>(fp16) ^ 0x8000U; }

/// Signed sub-scales of 6 bits are stored with 32 added.
void center_sub_scales(RowSpan& span) {
  for (uint8_t& sub_scale : span.sub_scales) sub_scale -= 32;
}

void read_q4_0(const uint8_t* block, RowSpan& span) {
  span.scale = load<uint16_t>(block);
  add_runs<32, 4, 16>(block + 2, span.codes);
}

void read_q4_1(const uint8_t* block, RowSpan& span) {
  span.scale = load<uint16_t>(block);
  span.minimum_scale = load<uint16_t>(block + 2);
  add_runs<32, 4, 16>(block + 4, span.codes);
}

void read_5_bit_codes(const uint8_t* bytes, RowSpan& span) {
  for (size_t nibble = 0; nibble < 8; ++nibble) {
    // The product has a copy of the nibble every 7 bits, which puts its bit k at the foot of byte
    // k.
    const uint32_t copies = (load<uint32_t>(bytes) >> 4 * nibble & 0xF) * 0x00204081U;
    store(span.codes + 4 * nibble, (copies & 0x01010101U) << 4);
  }
  add_runs<32, 4, 16>(bytes + 4, span.codes);
}

void read_q5_0(const uint8_t* block, RowSpan& span) {
  span.scale = load<uint16_t>(block);
  read_5_bit_codes(block + 2, span);
}

void read_q5_1(const uint8_t* block, RowSpan& span) {
  span.scale = load<uint16_t>(block);
  span.minimum_scale = load<uint16_t>(block + 2);
  read_5_bit_codes(block + 4, span);
}

void read_q8_0(const uint8_t* block, RowSpan& span) {
  span.scale = load<uint16_t>(block);
  std::copy_n(block + 2, 32, span.codes);
}

void read_q2_k(const uint8_t* block, RowSpan& span) {
  for (size_t group = 0; group < 16; ++group) {
    span.sub_scales[group] = block[group] & 0xF;
    span.minimum_sub_scales[group] = block[group] >> 4;
  }
  add_runs<256, 2, 32>(block + 16, span.codes);
  span.scale = load<uint16_t>(block + 80);
  span.minimum_scale = load_negated(block + 82);
}

void read_q3_k(const uint8_t* block, RowSpan& span) {
  add_runs<256, 1, 32>(block, span.codes, 2);
  add_runs<256, 2, 32>(block + 32, span.codes);
  add_runs<16, 4, 8>(block + 96, span.sub_scales);
  add_runs<16, 2, 4>(block + 104, span.sub_scales, 4);
  center_sub_scales(span);
  span.scale = load<uint16_t>(block + 108);
}

/// The first 16 bytes of Q4_K and Q5_K. Four bytes have the 6-bit sub-scales of the first four
/// groups, and four their minimums'. The other groups' top bits lie above those, and their low
/// nibbles in the last four bytes.
void read_6_bit_scales(const uint8_t* block, RowSpan& span) {
  span.scale = load<uint16_t>(block);
  span.minimum_scale = load_negated(block + 2);
  const auto read = [&](const uint8_t* sixes, unsigned nibble_shift, uint8_t* sub_scales) {
    for (size_t i = 0; i < 4; ++i) {
      sub_scales[i] = sixes[i] & 0x3F;
      sub_scales[4 + i] =
          static_cast<uint8_t>(sixes[i] >> 6 << 4 | (block[12 + i] >> nibble_shift & 0xF));
    }
  };
  read(block + 4, 0, span.sub_scales);
  read(block + 8, 4, span.minimum_sub_scales);
}

void read_q4_k(const uint8_t* block, RowSpan& span) {
  read_6_bit_scales(block, span);
  add_runs<256, 4, 32>(block + 16, span.codes);
}

void read_q5_k(const uint8_t* block, RowSpan& span) {
  read_6_bit_scales(block, span);
  add_runs<256, 1, 32>(block + 16, span.codes, 4);
  add_runs<256, 4, 32>(block + 48, span.codes);
}

void read_q6_k(const uint8_t* block, RowSpan& span) {
  add_runs<256, 4, 64>(block, span.codes);
  add_runs<256, 2, 32>(block + 128, span.codes, 4);
  std::copy_n(block + 192, 16, span.sub_scales);
  span.scale = load<uint16_t>(block + 208);
}

void read_iq4_xs(const uint8_t* block, RowSpan& span) {
  span.scale = load<uint16_t>(block);
  add_runs<8, 2, 1>(block + 2, span.sub_scales, 4);
  add_runs<8, 4, 1>(block + 4, span.sub_scales);
  center_sub_scales(span);
  add_runs<256, 4, 16>(block + 8, span.codes);
}

constexpr GgufType kGgufTypes[] = {
    {0, "F32", 1, 4, {Dtype::fp32}},
    {1, "F16", 1, 2, {Dtype::fp16}},
    {30, "BF16", 1, 2, {Dtype::bf16}},
    {2, "Q4_0", 32, 18, {Dtype::q4_0, Layout::tiled}, read_q4_0},
    {3, "Q4_1", 32, 20, {Dtype::q4_1, Layout::tiled}, read_q4_1},
    {6, "Q5_0", 32, 22, {Dtype::q5_0, Layout::tiled}, read_q5_0},
    {7, "Q5_1", 32, 24, {Dtype::q5_1, Layout::tiled}, read_q5_1},
    {8, "Q8_0", 32, 34, {Dtype::q8_0, Layout::tiled}, read_q8_0},
    {10, "Q2_K", 256, 84, {Dtype::q2_k, Layout::tiled}, read_q2_k},
    {11, "Q3_K", 256, 110, {Dtype::q3_k, Layout::tiled}, read_q3_k},
    {12, "Q4_K", 256, 144, {Dtype::q4_k, Layout::tiled}, read_q4_k},
    {13, "Q5_K", 256, 176, {Dtype::q5_k, Layout::tiled}, read_q5_k},
    {14, "Q6_K", 256, 210, {Dtype::q6_k, Layout::tiled}, read_q6_k},
    {20, "IQ4_NL", 32, 18, {Dtype::iq4_nl, Layout::tiled}, read_q4_0},  // Only its levels differ.
    {23, "IQ4_XS", 256, 136, {Dtype::iq4_xs, Layout::tiled}, read_iq4_xs},
};

/// Only for the message that refuses them.
constexpr std::pair<uint32_t, const char*> kRefusedTypes[] = {
    {4, "Q4_2"},    {5, "Q4_3"},        {9, "Q8_1"},        {15, "Q8_K"},       {16, "IQ2_XXS"},
    {17, "IQ2_XS"}, {18, "IQ3_XXS"},    {19, "IQ1_S"},      {21, "IQ3_S"},      {22, "IQ2_S"},
    {24, "I8"},     {25, "I16"},        {26, "I32"},        {27, "I64"},        {28, "F64"},
    {29, "IQ1_M"},  {31, "Q4_0_4_4"},   {32, "Q4_0_4_8"},   {33, "Q4_0_8_8"},   {34, "TQ1_0"},
    {35, "TQ2_0"},  {36, "IQ4_NL_4_4"}, {37, "IQ4_NL_4_8"}, {38, "IQ4_NL_8_8"}, {39, "MXFP4"},
    {40, "NVFP4"},  {41, "Q1_0"},
};

[[noreturn]] void refuse_type(uint32_t code) {
  std::string name = concat("with the code ", code);
  for (const auto& [known, known_name] : kRefusedTypes) {
    if (known == code) name = known_name;
  }
  std::string names;
  for (const GgufType& type : kGgufTypes) names += concat(names.empty() ? "" : ", ", type.name);
  fail(ErrorKind::unsupported, "the type ", name,
       " is not implemented; take another file of this model, such as its Q4_K_M. Lacuna runs ",
       names);
}

}  // namespace

const GgufType& find_gguf_type(uint32_t code) {
  for (const GgufType& type : kGgufTypes) {
    if (type.code == code) return type;
  }
  refuse_type(code);
}

void repack_row(const GgufType& type, const uint8_t* blocks, PackedTensor& target, size_t row) {
  if (type.read_block == nullptr) return target.write_stored(row, blocks);
  const tiled::RowWriter writer = target.tile_row(row);
  const size_t count = target.view().cols / type.block_weights;
  for (size_t index = 0; index < count; ++index) {
    RowSpan span{};
    type.read_block(blocks + index * type.block_bytes, span);
    writer.write_span(index, span);
  }
}

}  // namespace lacuna
