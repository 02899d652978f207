#include "engine/compress/random_model.h"

#include <cmath>
#include <random>

#include "engine/compress/encodings.h"
#include "engine/compress/round_rows.h"
#include "engine/families/family.h"
#include "formats/tbm/writer.h"
#include "formats/weights/packed_tensor.h"

namespace lacuna {
namespace {

Json character_tokenizer(size_t vocabulary) {
  // Letters first, so that a tiny vocabulary can still spell a prompt.
  std::string characters = "abcdefghijklmnopqrstuvwxyz";
  for (char character = ' '; character <= '~'; ++character) {
    if (character < 'a' || character > 'z') characters += character;
  }
  Json::Object ids;
  for (const char character : characters.substr(0, vocabulary)) {
    ids.emplace_back(std::string(1, character), ids.size());
  }
  return Json::Object{
      {"model", Json::Object{{"type", "BPE"}, {"vocab", ids}, {"merges", Json::Array{}}}},
      {"decoder", Json::Object{{"type", "Fuse"}}}};
}

}  // namespace

void write_random_model(const RandomModel& model, const std::filesystem::path& path) {
  ThreadPool pool(0);
  TbmWriter writer(path, kNewestFormatVersion);
  std::mt19937_64 seeds(model.seed);
  for (const TensorSpec& spec : tensor_specs(model.spec)) {
    const Pattern pattern = spec.role == Role::projection ? model.pattern : Pattern{};
    const Dtype dtype = spec.rows == 1 ? Dtype::fp32 : model.dtype;
    PackedTensor packed(choose_encoding(dtype, pattern, spec.cols, kNewestFormatVersion), spec.rows,
                        spec.cols);
    const uint64_t seed = seeds();
    const float center = spec.role == Role::norm ? 1 : 0;
    const float spread = 2 / std::sqrt(static_cast<float>(spec.cols));
    round_rows(
        packed,
        [&](size_t row, std::span<float> weights) {
          std::mt19937_64 random(seed + row);
          for (float& weight : weights) {
            weight = center + spread * (static_cast<float>(random() >> 40) * 0x1p-23F - 1);
          }
          if (pattern.m != 0) keep_largest(weights, pattern);
        },
        pool);
    writer.add_tensor(spec.name, packed.view().encoding, spec.rows, spec.cols, packed.bytes());
  }
  writer.add_tokenizer(character_tokenizer(model.spec.vocabulary).dump());
  writer.finish(
      Json::Object{{"architecture", model.spec.family}, {"config", write_config(model.spec)}});
}

}  // namespace lacuna
