// tests/fixtures/make_gguf_blocks.py has llama.cpp write the blocks, and the gguf package read
// them.
#include "formats/gguf/blocks.h"

#include "formats/base/error.h"
#include "formats/tbm/reader.h"
#include "formats/tbm/writer.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

constexpr size_t kFixtureCols = 512;
constexpr size_t kFixtureRows = 2;

/// The GGUF types of all the tile formats that have no other source.
std::vector<const GgufType*> tiled_gguf_types() {
  std::vector<const GgufType*> types;
  for (uint32_t code = 0; code < 64; ++code) {
    error_of([&] {
      const GgufType& type = find_gguf_type(code);
      if (type.encoding.layout == Layout::tiled) types.push_back(&type);
    });
  }
  return types;
}

class GgufBlocks : public testing::TestWithParam<const GgufType*> {
 protected:
  static const GgufType& type() { return *GetParam(); }

  static fs::path fixture(const char* extension) {
    return source_path(concat("tests/fixtures/gguf_blocks/", type().code, extension));
  }

  /// Two tiles and a part of one. Each lane gets both of the fixture's rows.
  static constexpr size_t kRows = 35;
  static size_t source_row(size_t row) { return (row + row / tiled::kTileRows) % kFixtureRows; }

  static PackedTensor repack() {
    const std::string blocks = read_bytes(fixture(".blocks"));
    const size_t row_bytes = kFixtureCols / type().block_weights * type().block_bytes;
    EXPECT_EQ(blocks.size(), kFixtureRows * row_bytes);
    PackedTensor packed(type().encoding, kRows, kFixtureCols);
    for (size_t row = 0; row < kRows; ++row) {
      const GuardedBytes source(as_bytes(blocks).subspan(source_row(row) * row_bytes, row_bytes));
      repack_row(type(), source.data(), packed, row);
    }
    return packed;
  }

  static void expect_weights(const Tensor& tensor, size_t first_col, size_t count) {
    const std::vector<float> all = read_npy(fixture(".npy"));
    std::vector<float> weights(count);
    for (size_t row = 0; row < kRows; ++row) {
      decode(tensor, row, first_col, count, weights.data());
      const float* expected = &all.at(source_row(row) * kFixtureCols + first_col);
      ASSERT_EQ(weights, std::vector(expected, expected + count)) << "row " << row;
    }
  }
};

TEST_P(GgufBlocks, RepackToTheSameWeights) {
  const PackedTensor packed = repack();
  expect_weights(packed.view(), 0, kFixtureCols);
  expect_weights(packed.view(), 237, 70);
}

TEST_P(GgufBlocks, GrowByUnderFivePercent) {
  const uint64_t tile = section_sizes(type().encoding, 16, type().block_weights).total();
  EXPECT_LT(100 * tile, 105 * (16 * type().block_bytes));
}

TEST_P(GgufBlocks, AreStoredInVersion3Only) {
  const TemporaryFolder folder;
  const PackedTensor packed = repack();
  const auto write = [&](int version, size_t rows, size_t cols) {
    TbmWriter writer(folder / "one.tbm", version);
    writer.add_tensor("w", type().encoding, rows, cols, packed.bytes());
    writer.finish(Json::Object{});
  };
  EXPECT_THAT(error_of([&] { write(2, kRows, kFixtureCols); }), HasSubstr("cannot hold"));
  EXPECT_THAT(error_of([&] { write(3, kRows, kFixtureCols - 1); }), HasSubstr("cannot hold"));
  write(3, kRows, kFixtureCols);
  expect_weights(read_tbm_file(folder / "one.tbm").tensors.at(0).tensor, 0, kFixtureCols);
}

TEST_P(GgufBlocks, AreNoTargetForRounding) {
  const char* name = info(type().encoding.dtype).name;
  EXPECT_THAT(writable_dtypes(), testing::Not(testing::Contains(name)));
  EXPECT_THAT(error_of([] { Grid(type().encoding, kFixtureCols); }), HasSubstr(name));
}

INSTANTIATE_TEST_SUITE_P(Types, GgufBlocks, testing::ValuesIn(tiled_gguf_types()),
                         [](const auto& test) { return std::string(test.param->name); });

TEST(GgufTypes, FillEveryFormatThatHasNoGrid) {
  EXPECT_EQ(std::ssize(tiled_gguf_types()),
            std::ranges::count_if(kTileFormats, std::not_fn(has_row_scales)));
}

TEST(GgufTypes, FloatsKeepTheirBytes) {
  for (const uint32_t code : {0U, 1U, 30U}) {
    const GgufType& type = find_gguf_type(code);
    const Bytes row = as_bytes("12345678");
    PackedTensor packed(type.encoding, 2, row.size() / type.block_bytes);
    repack_row(type, row.data(), packed, 1);
    EXPECT_EQ(as_text(packed.bytes()), std::string(8, '\0') + "12345678");
  }
}

TEST(GgufTypes, OthersAreRefusedByName) {
  for (const auto& [code, name] : {std::pair(16U, "IQ2_XXS"),
                                   {15U, "Q8_K"},
                                   {26U, "I32"},
                                   {34U, "TQ1_0"},
                                   {39U, "MXFP4"},
                                   {999U, "code 999"}}) {
    EXPECT_THAT(error_of([type = code] { find_gguf_type(type); }),
                AllOf(HasSubstr(name), HasSubstr("Q4_K_M")));
  }
}

}  // namespace
}  // namespace lacuna
