#include <numeric>

#include "tests/engine/schedule/scheduling.h"

namespace lacuna {
namespace {

class ScreenedHeads : public Scheduling {
 protected:
  static constexpr int kVocabulary = 3001;

  void SetUp() override {
    if (available_tiers().size() == 1) GTEST_SKIP() << "the scalar reference does not screen";
  }

  SamplerSettings random_sampler() {
    const auto one_of = [this](std::initializer_list<float> values) {
      return std::data(values)[below(values.size())];
    };
    SamplerSettings settings{.temperature = one_of({0, 0.3F, 0.8F, 2}),
                             .top_k = static_cast<size_t>(one_of({0, 2, 40, 40, 5000})),
                             .top_p = one_of({1, 0.95F, 0.5F}),
                             .min_p = one_of({0, 0.05F, 0.3F}),
                             .repetition_penalty = one_of({1, 1.5F, 0.5F}),
                             .presence_penalty = one_of({0, 2, -2}),
                             .seed = random_()};
    // A token that the head ranks low can win by its bias.
    for (size_t count = below(3); count != 0; --count) {
      settings.biases.emplace_back(static_cast<Token>(below(kVocabulary)), one_of({4, -100}));
    }
    return settings;
  }

  /// The logits of the last token, as the head first gives them.
  static std::span<const float> screen(Instance& instance, Tokens tokens) {
    instance.sequence().rewind(0);
    instance.sequence().append(tokens);
    const Work work{&instance.sequence(), tokens.size(), 1, 0, Output::logits, true};
    instance.runner().run({&work, 1}, instance.logits());
    return {instance.logits(), kVocabulary};
  }

  static ScreenedRow* row_of(Instance& instance) {
    return instance.runner().head().screened_row(instance.logits());
  }

  LoadedModel wordy_ = random_model(Dtype::int8, {}, kPlainModel, kVocabulary);
  Instance screening_{wordy_, {.threads = 2, .screening = Screening::always}};
};

TEST_F(ScreenedHeads, GiveTheAnswersOfTheExactHeadWithAnySamplerDraftAndBatch) {
  const std::pair<Dtype, const char*> kinds[] = {
      {Dtype::int8, kPlainModel},
      {Dtype::bf16, R"({"model_type": "granite", "logits_scaling": 0.25})"},
      {Dtype::int4,
       R"({"model_type": "gemma3", "final_logit_softcapping": 3, "head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 40})"}};
  for (const auto& [dtype, settings] : kinds) {
    const LoadedModel model = random_model(dtype, {}, settings, kVocabulary);
    Instance instance(model, {.threads = 2, .sequences = 3, .screening = Screening::always});
    Scheduler scheduler(instance);
    for (size_t round = 0; round < 12; ++round) {
      std::vector<Outcome> expected;
      std::vector<Outcome> outcomes(1 + round % 3);
      for (Outcome& outcome : outcomes) {
        GenerationRequest request{.prompt = extended({}, 5),
                                  .codec = nullptr,
                                  .max_tokens = 16,
                                  .sampler = random_sampler(),
                                  .speculates = true};
        expected.push_back(alone(model, request));
        request.skips_logits = true;
        scheduler.submit(recorded(request, outcome));
      }
      while (scheduler.unfinished() != 0) scheduler.step();
      for (size_t index = 0; index < outcomes.size(); ++index) {
        EXPECT_EQ(outcomes[index].tokens, expected[index].tokens) << settings << round;
        EXPECT_THAT(outcomes[index].logits, testing::IsEmpty());
      }
    }
  }
}

TEST_F(ScreenedHeads, ComputeFewRowsForAGreedyPick) {
  const std::vector<Token> tokens = extended({}, 4);
  const std::vector<float> all = logits_of(wordy_, tokens);
  const std::span exact = std::span(all).last(kVocabulary);
  const std::span logits = screen(screening_, tokens);
  ASSERT_NE(row_of(screening_), nullptr);
  EXPECT_TRUE(std::ranges::equal(logits, exact, std::greater()));

  // The errors of a random head are wide beside its logits, so one token is made to stand out.
  Sampler sampler({.biases = {{1234, 20}}}, kVocabulary, {});
  EXPECT_EQ(sampler.pick({logits, row_of(screening_)}), 1234);
  EXPECT_EQ(logits[1234], exact[1234]);
  EXPECT_LT(row_of(screening_)->exact_groups(), 10);
}

TEST_F(ScreenedHeads, PickFromTheAllowedTokensAsTheExactHeadDoes) {
  for (const size_t count : {1U, 3U, 50U, 2000U}) {
    TokenSet allowed(kVocabulary);
    for (size_t index = 0; index < count; ++index)
      allowed.set(static_cast<Token>(below(kVocabulary)));
    const std::vector<Token> tokens = extended({}, 3);
    const std::vector<float> all = logits_of(wordy_, tokens);
    const std::span exact = std::span(all).last(kVocabulary);
    Sampler sampler({.temperature = 1, .top_k = 40, .top_p = 0.9F, .min_p = 0.05F, .seed = count},
                    kVocabulary, tokens);
    const Token expected = Sampler(sampler).pick(exact, &allowed);
    const std::span logits = screen(screening_, tokens);
    EXPECT_EQ(std::ranges::max(sampler.bias({logits, row_of(screening_)}, nullptr)),
              std::ranges::max(exact));
    screen(screening_, tokens);
    const auto best_allowed = [&](std::span<const float> values) {
      float best = -HUGE_VALF;
      for (Token token = 0; token < kVocabulary; ++token) {
        if (allowed.has(token)) best = std::max(best, values[token]);
      }
      return best;
    };
    EXPECT_EQ(best_allowed(sampler.bias({logits, row_of(screening_)}, &allowed)),
              best_allowed(exact));
    screen(screening_, tokens);
    EXPECT_EQ(sampler.pick({logits, row_of(screening_)}, &allowed), expected);
  }
}

TEST_F(ScreenedHeads, TrustNoBoundOnceOneIsBroken) {
  const std::vector<Token> tokens = extended({}, 4);
  const std::vector<float> all = logits_of(wordy_, tokens);
  const std::span exact = std::span(all).last(kVocabulary);
  const std::span logits = screen(screening_, tokens);
  std::fill_n(screening_.logits(), kVocabulary, -1000.0F);
  screening_.logits()[0] = 1000;
  Sampler sampler({.repetition_penalty = 1.1F}, kVocabulary, {});
  EXPECT_EQ(sampler.pick({logits, row_of(screening_)}),
            std::ranges::max_element(exact) - exact.begin());
  EXPECT_TRUE(std::ranges::equal(logits, exact));
}

TEST_F(ScreenedHeads, AreNotMadeForASmallHeadOrBeyondTheMemoryLimit) {
  Instance usual(wordy_, {});
  const InstanceOptions roomy{
      .context = 128, .threads = 1, .memory = 1 << 30, .screening = Screening::always};
  Instance with_room(wordy_, roomy);
  InstanceOptions tight = roomy;
  tight.memory =
      with_room.reserved_bytes() + HeadSketch::bytes_for(wordy_.decoder().head.weights) - 1;
  Instance without_room(wordy_, tight);
  for (int pass = 0; pass < 20; ++pass) {
    for (Instance* instance : {&usual, &with_room, &without_room}) {
      screen(*instance, extended({}, 2));
      EXPECT_EQ(row_of(*instance) != nullptr, instance == &with_room);
    }
  }
}

TEST_F(ScreenedHeads, GiveWayToAnotherSessionAndComeBackAfterIt) {
  InstanceOptions options{.context = 128, .screening = Screening::always};
  options.runtime = std::make_shared<Resources>(1, 1 << 30);
  const uint64_t each = Instance(wordy_, options).reserved_bytes();
  const uint64_t sketch = HeadSketch::bytes_for(wordy_.decoder().head.weights);
  options.runtime = std::make_shared<Resources>(1, 2 * each + sketch - 1);
  Instance first(wordy_, options);
  const auto is_screened = [&] {
    screen(first, extended({}, 2));
    return row_of(first) != nullptr;
  };
  ASSERT_TRUE(is_screened());

  const LoadedModel other = random_model(Dtype::int8, {}, kPlainModel, kVocabulary);
  std::optional<Instance> second(std::in_place, other, options);
  EXPECT_EQ(options.runtime->ledger.balance().taken, 2 * each);
  EXPECT_FALSE(is_screened());
  second.reset();
  EXPECT_TRUE(is_screened());
}

TEST_F(ScreenedHeads, GiveWayToAPageThatTheSystemRefuses) {
  MemoryLedger& ledger = screening_.backend().runtime->ledger;
  const uint64_t without = ledger.balance().taken;
  screen(screening_, extended({}, 2));
  ASSERT_GT(ledger.balance().taken, without);
  EXPECT_THAT(error_of([&] { screening_.pages().take(SIZE_MAX); }), HasSubstr("the KV cache"));
  EXPECT_EQ(ledger.balance().taken, without);
}

}  // namespace
}  // namespace lacuna
