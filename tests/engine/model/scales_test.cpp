#include <list>

#include "engine/compress/calibration/fit_layer.h"
#include "engine/load/repairs.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

class Scales : public testing::Test {
 protected:
  std::vector<float> logits(const ModelSpec& spec, const Weights& weights) {
    Arena arena;
    Runner runner(spec, weights, {4, 4}, backend_, arena);
    Sequence sequence(spec, {CacheType::fp16, 4, 4}, arena);
    std::vector<float> result(4 * spec.vocabulary);
    runner.feed(sequence, std::vector<Token>{1, 7, 30, 4}, 4, result.data());
    return result;
  }

  void fold(Tensor& tensor, float factor) {
    tensor = view_of(folded_.emplace_back(decode_matrix(tensor) * factor));
  }

  LoadedModel model_{open_source(source_path("tests/fixtures/families/llama2")), {}, std::nullopt};
  ModelSpec spec_ = model_.spec();
  Backend backend_{{}, 1};
  std::list<Matrix> folded_;
};

TEST_F(Scales, EachActsAsIfItWereInTheWeights) {
  Weights weights = model_.weights();
  fold(weights.embedding, spec_.embedding_scale = 3);
  fold(weights.head.weights, spec_.logit_scale = 0.2F);
  fold(weights.layers[0].query.weights, spec_.layers[0].attention.query_scale = 0.4F);
  fold(weights.layers[1].output.weights, spec_.layers[1].residual_scale = 0.3F);
  fold(weights.layers[1].down.weights, 0.3F);
  EXPECT_LT(relative_error(logits(spec_, model_.weights()), logits(model_.spec(), weights)), 1e-3);
}

TEST_F(Scales, WhatCannotExpressOneRefusesIt) {
  spec_.layers[1].residual_scale = 0.3F;
  EXPECT_THAT(error_of([&] { expect_fittable(spec_); }), HasSubstr("does not know the layers"));
  EXPECT_THAT(error_of([&] { write_version_1_config(spec_); }), HasSubstr("cannot describe"));
}

}  // namespace
}  // namespace lacuna
