// Random models and requests, for the tests of the scheduler and of its caches.
#pragma once

#include "engine/compress/random_model.h"
#include "engine/schedule/scheduler.h"
#include "tests/support/support.h"

namespace lacuna {

/// All that a client can see of one request.
struct Outcome {
  std::vector<Token> tokens;
  std::vector<float> logits;
  std::optional<GenerationReport> report;
};

inline GenerationRequest recorded(GenerationRequest request, Outcome& outcome) {
  request.on_piece = [&outcome](const GeneratedPiece& piece) {
    outcome.tokens.push_back(piece.token);
    outcome.logits.insert(outcome.logits.end(), piece.logits.begin(), piece.logits.end());
    return true;
  };
  request.on_end = [&outcome](const GenerationReport& report) {
    EXPECT_FALSE(outcome.report) << "it ended twice";
    outcome.report = report;
  };
  return request;
}

constexpr const char* kPlainModel = "{}";
constexpr const char* kWindowModel = R"({"model_type": "qwen2", "use_sliding_window": true,
    "sliding_window": 40, "max_window_layers": 1})";
constexpr const char* kDeltaNetModel = R"({"model_type": "qwen3_5", "full_attention_interval": 2,
    "head_dim": 24, "linear_num_key_heads": 1, "linear_num_value_heads": 2,
    "linear_key_head_dim": 8, "linear_value_head_dim": 20})";
constexpr const char* kConvolutionModel = R"({"model_type": "lfm3", "sliding_window": 40,
    "layer_types": ["sliding_attention", "conv"]})";
constexpr const char* kSharedCacheModel = R"({"model_type": "gemma4", "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "full_attention"],
    "sliding_window": 40, "global_head_dim": 24, "num_kv_shared_layers": 2, "intermediate_size": 32,
    "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 100})";

class Scheduling : public testing::Test {
 protected:
  LoadedModel random_model(Dtype dtype, Pattern pattern = {}, const char* settings = kWindowModel,
                           int vocabulary = 100) {
    return {random_source(dtype, pattern, settings, vocabulary), {}, std::nullopt};
  }

  Source random_source(Dtype dtype, Pattern pattern, const char* settings, int vocabulary) {
    const Json parsed = Json::parse(settings);
    Json::Object config = JsonField(parsed).object();
    config.emplace_back("max_position_embeddings", 1024);
    config.emplace_back("vocab_size", vocabulary);
    const ModelSpec spec = small_spec(config);
    const fs::path path = folder_ / concat(++models_, ".tbm");
    write_random_model({spec, dtype, pattern}, path);
    return open_source(path);
  }

  std::shared_ptr<const LoadedModel> random_draft(const char* settings) {
    return std::make_shared<LoadedModel>(random_source(Dtype::int8, {}, settings, 100),
                                         LoadOptions{}, std::nullopt);
  }

  /// So that no test depends on the clock.
  static void make_drafts_pay(Instance& instance) {
    for (int pass = 0; instance.drafter() != nullptr && pass < 50; ++pass) {
      instance.drafter()->ledger().note_pass(1, 1 + pass % 2 * kMaxDraftTokens, 1000);
    }
  }

  size_t below(size_t end) { return random_() % end; }

  std::vector<Token> extended(std::vector<Token> tokens, size_t count) {
    while (count-- > 0) tokens.push_back(static_cast<Token>(below(100)));
    return tokens;
  }

  /// Often a part of an earlier text, so that caches are continued, copied and rewound.
  GenerationRequest random_request(const std::vector<std::vector<Token>>& texts) {
    std::vector<Token> prompt = texts[below(texts.size())];
    if (below(2) == 0 || prompt.size() > 600) prompt.resize(below(prompt.size() + 1) % 600);
    prompt = extended(prompt, below(4) == 0 ? below(330) : below(3) + (prompt.empty() ? 1 : 0));
    if (prompt.empty()) prompt = extended({}, 1);
    return {.prompt = prompt,
            .codec = nullptr,
            .max_tokens = below(40),
            // A greedy random model soon repeats itself, so that draft tokens come true.
            .sampler = {.temperature = below(2) == 0 ? 0.0F : 1.0F, .seed = random_()},
            .speculates = below(4) != 0};
  }

  std::vector<size_t> reuse(const std::vector<std::vector<Token>>& prompts) {
    return reuse_in(scheduler_, prompts);
  }

  /// Runs requests together, and gives how much of each prompt was cached.
  static std::vector<size_t> reuse_in(Scheduler& scheduler,
                                      const std::vector<std::vector<Token>>& prompts) {
    std::vector<Outcome> outcomes(prompts.size());
    for (size_t i = 0; i < prompts.size(); ++i) {
      scheduler.submit(
          recorded({.prompt = prompts[i], .codec = nullptr, .max_tokens = 3}, outcomes[i]));
    }
    while (scheduler.unfinished() != 0) scheduler.step();
    std::vector<size_t> counts(prompts.size());
    std::ranges::transform(outcomes, counts.begin(),
                           [](auto& one) { return one.report->reused_tokens; });
    return counts;
  }

  /// What a request gets on a fresh instance, without draft tokens.
  static Outcome alone(const LoadedModel& model, GenerationRequest request,
                       const InstanceOptions& options = {.threads = 1}) {
    Outcome outcome;
    Instance fresh(model, options);
    request.speculates = false;
    outcome.report = generate(fresh, recorded(std::move(request), outcome));
    return outcome;
  }

  std::mt19937 random_ = seeded(11);
  TemporaryFolder folder_;
  int models_ = 0;
  LoadedModel model_ = random_model(Dtype::int8);
  Instance instance_{model_, {.threads = 2, .sequences = 3}};
  Scheduler scheduler_{instance_};
};

}  // namespace lacuna
