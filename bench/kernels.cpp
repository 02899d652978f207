// Each kernel, type and tier on one thread. `bytes_per_second` is of stored data, to set beside
// the case `memory`; `weights` counts them as if dense.
#include <benchmark/benchmark.h>

#include <cmath>
#include <cstring>
#include <random>

#include "engine/compress/round_rows.h"
#include "engine/compress/scale_search.h"
#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/pages.h"
#include "formats/weights/encoding.h"
#include "formats/weights/packed_tensor.h"
#include "formats/weights/pattern.h"
#include "formats/weights/tiled.h"
#include "kernels/cpu_features.h"
#include "kernels/tiers.h"

namespace lacuna {
namespace {

/// Far more than a cache holds, as a model is.
constexpr size_t kStreamBytes = size_t{512} << 20;
constexpr size_t kCols = 2048;

uint8_t* stream() {
  static const Pages pages = [] {
    Pages memory = Pages::allocate(kStreamBytes, "the benchmark");
    os::prefer_huge_pages(memory.data(), memory.size());
    std::memset(memory.data(), 1, memory.size());
    return memory;
  }();
  return pages.data();
}

std::mt19937& generator() {
  static std::mt19937 random(1);  // NOLINT(cert-msc*)
  return random;
}

std::vector<float> random_floats(size_t count) {
  std::vector<float> numbers(count);
  for (float& number : numbers) number = std::normal_distribution<float>()(generator());
  return numbers;
}

template <class Step>
void measure(benchmark::State& state, uint64_t bytes, const Step& step) {
  while (state.KeepRunning()) {
    step();
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(bytes));
}

std::vector<uint8_t> random_tensor(Encoding encoding, size_t rows) {
  if (encoding.layout == Layout::rotated) {
    // Any bytes are codes, and those of 8 bits are normal in a real model.
    std::vector<uint8_t> bytes(section_sizes(encoding, rows, kCols).total());
    std::ranges::transform(random_floats(bytes.size()), bytes.begin(), [](float number) {
      return static_cast<uint8_t>(std::lround(35 * number));
    });
    const rotated::Writer writer(view_tensor(encoding, rows, kCols, bytes.data()), bytes.data());
    const std::vector<float> ones(kCols, 1);
    writer.write_factors(ones);
    for (size_t row = 0; row < rows; row += tiled::kTileRows) writer.write_scales(row, ones.data());
    return bytes;
  }
  if (info(encoding.dtype).is_integer && !info(encoding.dtype).is_writable) {
    // Any bytes are such a tensor. Without bit 6, none of its fp16 units is infinite or NaN.
    std::vector<uint8_t> bytes(section_sizes(encoding, rows, kCols).total());
    std::ranges::generate(bytes, [] { return static_cast<uint8_t>(generator()() & 0xBF); });
    return bytes;
  }
  PackedTensor packed(encoding, rows, kCols);
  ThreadPool pool(1);
  round_rows(
      packed,
      [&](size_t /*row*/, std::span<float> weights) {
        std::ranges::copy(random_floats(kCols), weights.begin());
        if (encoding.pattern.m != 0) keep_largest(weights, encoding.pattern);
      },
      pool);
  return {packed.bytes().begin(), packed.bytes().end()};
}

std::vector<Encoding> encodings() {
  std::vector<Encoding> all;
  for (const WeightType& type : kWeightTypes) {
    for (const Pattern pattern : {Pattern{}, Pattern{2, 4}, Pattern{4, 8}}) {
      for (const Layout layout : {Layout::flat, Layout::compact, Layout::rotated}) {
        const Encoding encoding{type.dtype, layout, pattern};
        if (can_encode(encoding, kCols) && type.is_integer == (layout == Layout::rotated))
          all.push_back(encoding);
      }
    }
  }
  std::ranges::transform(kTileFormats, std::back_inserter(all), tiled::encoding_of);
  return all;
}

std::string name_of(Encoding encoding) {
  return encoding_name(encoding) + (encoding.group_size == 0 ? "" : " in long groups");
}

void multiply(benchmark::State& state, const Kernels* kernels, Encoding encoding, size_t tokens) {
  constexpr size_t kRows = 512;
  const std::vector<uint8_t> bytes = random_tensor(encoding, kRows);
  const size_t size = bytes.size();
  const size_t copies = kStreamBytes / size;
  for (size_t copy = 0; copy < copies; ++copy) std::ranges::copy(bytes, stream() + copy * size);

  const std::optional<InputForm> form = input_form(encoding);
  const std::vector<float> input = random_floats(tokens * kCols);
  const Pages quantized = Pages::allocate(
      tokens * kernels->quantized_bytes(kCols, form.value_or(InputForm{})), "the benchmark");
  const Pages output = Pages::allocate(tokens * kRows * sizeof(float), "the benchmark");
  const Tensor first = view_tensor(encoding, kRows, kCols, bytes.data());
  std::vector<float> scratch(input_scratch_size(kCols));
  for (size_t token = 0; form && token < tokens; ++token) {
    kernels->quantize({&first, &input[token * kCols], token, tokens, scratch.data()},
                      quantized.data());
  }
  size_t copy = 0;
  measure(state, size, [&] {
    const Tensor weights = view_tensor(encoding, kRows, kCols, stream() + copy++ % copies * size);
    (form ? kernels->multiply_tiles : kernels->multiply_rows)(
        {&weights, input.data(), quantized.data(), tokens, output.as<float>(), kRows,
         Fetching::in_order, 0, cpu_prefers_additions()},
        0, kRows);
  });
  state.counters["weights"] = {static_cast<double>(kRows * kCols * tokens),
                               benchmark::Counter::kIsIterationInvariantRate};
}

void attend(benchmark::State& state, const Kernels* kernels, KvType type, size_t heads) {
  const SegmentShape shape{type, 64};
  const std::vector<float> numbers = random_floats(64 * kSegmentPositions + 1);
  const size_t size = segment_bytes(shape);
  const AttentionKernels& attention = attention_of(*kernels, type);
  for (size_t at = 0; at < kSegmentPositions; ++at) {
    attention.store(shape, stream(), at, &numbers[64 * at], &numbers[64 * at + 1]);
  }
  const size_t copies = kStreamBytes / size;
  for (size_t copy = 1; copy < copies; ++copy) std::memcpy(stream() + copy * size, stream(), size);
  std::vector<float> weighted(heads * 64);
  std::vector<int8_t> levels(heads * 128);
  std::vector<float> scratch(kQueriesAtOnce * 64);
  std::vector<Query> queries;
  for (size_t head = 0; head < heads; ++head) {
    queries.push_back({&numbers[head],
                       0,
                       2 * kSegmentPositions,
                       &weighted[64 * head],
                       0,
                       0,
                       &levels[128 * head],
                       0,
                       {}});
    if (attention.prepare != nullptr) attention.prepare(shape, queries.back());
  }
  size_t copy = 0;
  measure(state, size, [&] {
    const uint8_t* segment = stream() + copy++ % copies * size;
    // Or else the segment would soon weigh too little to count.
    for (Query& query : queries) query.weight_sum = 0;
    attention.attend({shape, segment, 0, scratch.data(), stream() + copy % copies * size},
                     queries.data(), heads);
  });
  state.counters["scores"] = {static_cast<double>(heads * kSegmentPositions),
                              benchmark::Counter::kIsIterationInvariantRate};
}

void delta_rule(benchmark::State& state, const Kernels* kernels, size_t tokens) {
  constexpr size_t kDim = 128;
  std::vector<float> unit = random_floats(kDim);
  for (float& number : unit) number /= 16;
  std::vector<float> matrix(delta_state_size(kDim, kDim));
  std::vector<float> output(kDim);
  const std::vector<DeltaStep> steps(
      tokens, {unit.data(), unit.data(), unit.data(), 0.9F, 0.5F, output.data()});
  measure(state, tokens * matrix.size() * sizeof(float),
          [&] { kernels->delta_rule(matrix.data(), kDim, kDim, steps.data(), tokens); });
}

template <class Step>
void add_row_case(const std::string& name, Step step) {
  benchmark::RegisterBenchmark(name.c_str(), [step](benchmark::State& state) {
    const std::vector<float> given = random_floats(kCols);
    std::vector<float> row(kCols);
    measure(state, kCols * sizeof(float), [&] {
      row = given;
      step(row.data(), given.data());
    });
  });
}

void add_tier(const Tier& tier) {
  const Kernels* kernels = tier.kernels;
  const auto name = [&tier](const auto&... parts) { return concat(tier.name, '/', parts...); };
  for (const size_t streams : {1U, 4U}) {
    benchmark::RegisterBenchmark(
        name("memory/streams:", streams).c_str(), [=](benchmark::State& state) {
          const uint8_t* bytes = stream();
          measure(state, kStreamBytes,
                  [&] { kernels->read_memory(bytes, kStreamBytes, streams, {}); });
        });
  }
  for (const Encoding encoding : encodings()) {
    for (const size_t tokens : {1U, 4U, 16U, 128U}) {
      benchmark::RegisterBenchmark(name(name_of(encoding), "/tokens:", tokens).c_str(), multiply,
                                   kernels, encoding, tokens);
    }
  }
  for (const size_t heads : {1U, 3U, 8U, 96U}) {
    for (size_t row = 0; row < std::size(kKvTypes); ++row) {
      const std::string kind = concat("attend ", kKvTypes[row].name, "/queries:");
      benchmark::RegisterBenchmark(name(kind.c_str(), heads).c_str(), attend, kernels,
                                   static_cast<KvType>(row), heads);
    }
  }
  for (const size_t tokens : {1U, 32U}) {
    benchmark::RegisterBenchmark(name("delta_rule/tokens:", tokens).c_str(), delta_rule, kernels,
                                 tokens);
  }
  add_row_case(name("convolve"), [=](float* row, const float* other) {
    constexpr size_t kChannels = kCols / 4;
    kernels->convolve({other, row + kChannels, 4, kChannels}, row, kChannels);
  });
  add_row_case(name("soft_cap"),
               [=](float* row, const float*) { kernels->soft_cap(row, 30, kCols); });
  for (const Layout layout : {Layout::tiled, Layout::rotated}) {
    const Encoding encoding{Dtype::int8, layout};
    add_row_case(name("quantize/", layout_name(layout)),
                 [=, bytes = random_tensor(encoding, 1)](float* row, const float* other) {
                   const Tensor weights = view_tensor(encoding, 1, kCols, bytes.data());
                   kernels->quantize({&weights, other, 0, 1, row}, stream());
                 });
  }
  for (size_t type = 0; type < std::size(kKvTypes); ++type) {
    add_row_case(name("store ", kKvTypes[type].name), [=](float* row, const float* other) {
      const SegmentShape shape{static_cast<KvType>(type), 64};
      for (size_t at = 0; at < kCols; at += 64) {
        attention_of(*kernels, shape.type).store(shape, stream(), at / 64, row + at, other + at);
      }
    });
  }
  add_row_case(name("rms_norm"), [=](float* row, const float* other) {
    kernels->rms_norm(row, other, 1e-5F, kCols, row);
  });
  add_row_case(name("rotate"), [=](float* row, const float* other) {
    kernels->rotate(row, other, other, kCols / 2);
  });
  add_row_case(name("swiglu"), [=](float* row, const float* other) {
    kernels->activate(Activation::silu, row, other, kCols);
  });
  add_row_case(name("add"),
               [=](float* row, const float* other) { kernels->add(row, other, kCols); });
}

void add_scale_searches() {
  for (const TileFormat& format : kTileFormats) {
    if (!has_row_scales(format)) continue;
    const Encoding encoding = tiled::encoding_of(format);
    for (const auto search : {search_scales_scalar, search_scales}) {
      add_row_case(concat("scale search/", name_of(encoding),
                          search == search_scales ? "/xsimd" : "/scalar"),
                   [search, grid = Grid(encoding, kCols)](float* row, const float*) {
                     search(grid, {row, kCols}, {});
                   });
    }
  }
}

}  // namespace
}  // namespace lacuna

int main(int argc, char** argv) {
  for (const lacuna::Tier& tier : lacuna::available_tiers()) lacuna::add_tier(tier);
  lacuna::add_scale_searches();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
}
