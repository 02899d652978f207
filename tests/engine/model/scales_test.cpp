#include <list>

#include "engine/compress/calibration/fit_layer.h"
#include "engine/load/repairs.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

class Scales : public testing::Test {
 protected:
  std::vector<float> logits(const ModelSpec& spec, const std::map<std::string, float>& factors) {
    const Decoder decoder(spec, [&](const TensorSpec& wanted) {
      const Tensor& own = model_.checkpoint().find(wanted.name)->tensor;
      if (!factors.contains(wanted.name)) return own;
      return view_of(folded_.emplace_back(decode_matrix(own) * factors.at(wanted.name)));
    });
    Arena arena;
    Runner runner(spec, decoder, {4, 4}, backend_, arena);
    PagePool pages;
    Sequence sequence(decoder.needs.cache, {KvType::fp16, 4, 4}, pages, arena);
    std::vector<float> result(4 * spec.vocabulary);
    runner.feed(sequence, std::vector<Token>{1, 7, 30, 4}, 4, result.data());
    return result;
  }

  LoadedModel model_{open_source(source_path("tests/fixtures/families/llama2")), {}, std::nullopt};
  ModelSpec spec_ = model_.spec();
  Backend backend_{{}, 1};
  std::list<Matrix> folded_;
};

TEST_F(Scales, EachActsAsIfItWereInTheWeights) {
  const std::map<std::string, float> factors{
      {"model.embed_tokens.weight", spec_.embedding_scale = 3},
      {"lm_head.weight", spec_.logit_scale = 0.2F},
      {"model.layers.0.self_attn.q_proj.weight", spec_.layers[0].attention().query_scale = 0.4F},
      {"model.layers.1.self_attn.o_proj.weight", spec_.layers[1].residual_scale = 0.3F},
      {"model.layers.1.mlp.down_proj.weight", 0.3F}};
  EXPECT_LT(relative_error(logits(spec_, {}), logits(model_.spec(), factors)), 1e-3);
}

TEST_F(Scales, WhatCannotExpressOneRefusesIt) {
  spec_.layers[1].residual_scale = 0.3F;
  EXPECT_THAT(error_of([&] { write_version_1_config(spec_); }), HasSubstr("cannot describe"));
  spec_.layers[1].has_output_scale = true;
  EXPECT_THAT(error_of([&] { expect_fittable(spec_); }), HasSubstr("does not know the layers"));
}

}  // namespace
}  // namespace lacuna
