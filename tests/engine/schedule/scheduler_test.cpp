#include "engine/schedule/scheduler.h"

#include "engine/compress/random_model.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

/// All that a client can see of one request.
struct Outcome {
  std::vector<Token> tokens;
  std::vector<float> logits;
  std::optional<GenerationReport> report;
};

GenerationRequest recorded(GenerationRequest request, Outcome& outcome) {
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

  std::mt19937 random_ = seeded(11);
  TemporaryFolder folder_;
  int models_ = 0;
  LoadedModel model_ = random_model(Dtype::int8);
  Instance instance_{model_, {.threads = 2, .sequences = 3}};
  Scheduler scheduler_{instance_};
};

TEST_F(Scheduling, AnAnswerIsTheSameToTheBitWhoeverJoinsOrLeaves) {
  GenerationReport sum;
  size_t cancelled = 0;
  for (size_t round = 0; round < 24; ++round) {
    const char* settings =
        std::array{kWindowModel, kDeltaNetModel, kConvolutionModel, kSharedCacheModel}[round / 6];
    const LoadedModel model = round % 3 == 0   ? random_model(Dtype::bf16, {}, settings)
                              : round % 3 == 1 ? random_model(Dtype::int4, {2, 4}, settings)
                                               : random_model(Dtype::int8, {}, settings);
    const KvType cache_type = round % 4 == 0 ? KvType::int8 : KvType::fp16;
    InstanceOptions options{
        .threads = 1 + below(4), .cache_type = cache_type, .sequences = 1 + below(6)};
    options.decode_threads = below(options.threads + 1);
    // Some drafts are of another family, and so nearly always wrong.
    if (round % 2 == 1) options.draft = random_draft(round % 6 == 1 ? kDeltaNetModel : settings);
    Instance shared(model, options);
    Scheduler scheduler(shared);
    std::vector<std::vector<Token>> texts{extended({}, 50)};
    std::vector<GenerationRequest> requests;
    std::vector<Outcome> outcomes(20);
    while (requests.size() < outcomes.size() || scheduler.unfinished() != 0) {
      while (requests.size() < outcomes.size() && below(6) == 0) {
        requests.push_back(random_request(texts));
        GenerationRequest request = recorded(requests.back(), outcomes[requests.size() - 1]);
        if (below(4) == 0) request.keep_going = [left = below(30)]() mutable { return left-- > 0; };
        texts.push_back(request.prompt);
        scheduler.submit(std::move(request));
      }
      make_drafts_pay(shared);
      scheduler.step();
      const Tokens held = shared.sequence(below(shared.capacity().sequences)).tokens();
      if (below(8) == 0) texts.emplace_back(held.begin(), held.end());
    }

    for (size_t i = 0; i < requests.size(); ++i) {
      SCOPED_TRACE(concat("round ", round, ", request ", i));
      Outcome alone;
      Instance fresh(model, {.threads = 1, .cache_type = cache_type});
      requests[i].speculates = false;
      generate(fresh, recorded(requests[i], alone));
      const Outcome& among = outcomes[i];
      ASSERT_TRUE(among.report);
      const GenerationReport report = among.report.value_or(GenerationReport{});
      ASSERT_FALSE(report.failure);
      if (report.ending == Ending::cancelled) {
        ++cancelled;
        alone.tokens.resize(among.tokens.size());
        alone.logits.resize(among.logits.size());
      }
      ASSERT_EQ(among.tokens, alone.tokens);
      ASSERT_TRUE(among.logits == alone.logits);
      sum.reused_tokens += report.reused_tokens;
      sum.accepted_tokens += report.accepted_tokens;
    }
  }
  // The schedules did reach what they are meant to.
  EXPECT_GT(cancelled, 10U);
  EXPECT_GT(sum.reused_tokens, 5000U);
  EXPECT_GT(sum.accepted_tokens, 50U);
}

TEST_F(Scheduling, AModelAsItsOwnDraftProposesEvenWhatIsSampled) {
  for (const char* settings : {kWindowModel, kDeltaNetModel}) {
    const std::shared_ptr<const LoadedModel> model = random_draft(settings);
    Instance instance(*model, {.threads = 1, .draft = model});
    Scheduler scheduler(instance);
    Outcome outcome;
    scheduler.submit(recorded({.prompt = extended({}, 30),
                               .codec = nullptr,
                               .max_tokens = 200,
                               .sampler = {.temperature = 1, .repetition_penalty = 1.3F},
                               .speculates = true},
                              outcome));
    while (scheduler.unfinished() != 0) {
      make_drafts_pay(instance);
      scheduler.step();
    }
    EXPECT_GT(outcome.report.value_or(GenerationReport{}).accepted_tokens, 150U);
  }
}

TEST_F(Scheduling, DraftTokensRightOrWrongLeaveARecurrentStateAsItWouldBe) {
  for (const char* settings : {kDeltaNetModel, kConvolutionModel}) {
    // With two tokens, every text repeats itself, and half the draft tokens come true.
    const LoadedModel model = random_model(Dtype::int8, {}, settings, 2);
    Instance shared(model, {.threads = 2, .sequences = 3});
    Scheduler scheduler(shared);
    std::vector<GenerationRequest> requests;
    std::vector<Outcome> outcomes(6);
    for (Outcome& outcome : outcomes) {
      std::vector<Token> prompt(200);
      for (Token& token : prompt) token = static_cast<Token>(below(2));
      requests.push_back({.prompt = prompt,
                          .codec = nullptr,
                          .max_tokens = 80,
                          .sampler = {.temperature = 2, .seed = random_()},
                          .speculates = true});
      scheduler.submit(recorded(requests.back(), outcome));
    }
    while (scheduler.unfinished() != 0) scheduler.step();
    size_t proposed = 0;
    for (size_t i = 0; i < requests.size(); ++i) {
      Outcome alone;
      Instance fresh(model, {.threads = 1});
      requests[i].speculates = false;
      generate(fresh, recorded(requests[i], alone));
      EXPECT_TRUE(outcomes[i].logits == alone.logits) << i << settings;
      proposed += outcomes[i].report.value_or(GenerationReport{}).accepted_tokens;
    }
    EXPECT_GT(proposed, 20U) << settings;
  }
}

TEST_F(Scheduling, AnAnswerKeepsStreamingWhileALongPromptIsRead) {
  Outcome streamed;
  Outcome lengthy;
  Outcome brief;
  scheduler_.submit(recorded({.prompt = {1}, .codec = nullptr}, streamed));
  scheduler_.submit(recorded({.prompt = extended({2}, 900), .codec = nullptr}, lengthy));
  scheduler_.step();
  scheduler_.submit(recorded({.prompt = {3, 4}, .codec = nullptr, .max_tokens = 3}, brief));
  for (int step = 0; step < 3; ++step) scheduler_.step();
  EXPECT_EQ(streamed.tokens.size(), 4U);
  EXPECT_TRUE(brief.report);
  EXPECT_TRUE(lengthy.tokens.empty());
}

TEST_F(Scheduling, ConversationsStayCachedUntilTheyAreTheOldest) {
  const std::vector<Token> system = extended({}, 20);
  const auto conversation = [&](Token mark, size_t length) {
    std::vector<Token> tokens = system;
    tokens.push_back(mark);
    return extended(tokens, length - tokens.size());
  };
  const std::vector<Token> a = conversation(1, 200);
  const std::vector<Token> b = conversation(2, 200);
  const std::vector<Token> c = conversation(3, 40);
  EXPECT_THAT(reuse({a}), ElementsAre(0));
  EXPECT_THAT(reuse({b}), ElementsAre(0));
  EXPECT_THAT(reuse({c}), ElementsAre(0));
  EXPECT_THAT(reuse({a}), ElementsAre(199));
  EXPECT_THAT(reuse({b}), ElementsAre(199));
  EXPECT_THAT(reuse({conversation(4, 40)}), ElementsAre(0));
  EXPECT_THAT(reuse({a, b}), ElementsAre(199, 199));
  EXPECT_THAT(reuse({c}), ElementsAre(0));
  // The newcomer arrives first, and yet does not take the slot of the oldest, which is wanted.
  EXPECT_THAT(reuse({conversation(5, 40), a}), ElementsAre(0, 199));
}

TEST_F(Scheduling, AConversationThatIsEditedAgainAndAgainEvictsNoOther) {
  const std::vector<Token> other = extended({1}, 200);
  std::vector<Token> edited = extended({2}, 200);
  reuse({other, edited});
  for (const size_t changed : {3U, 25U, 10U, 4U, 25U}) {
    edited.resize(edited.size() - changed);
    const size_t kept = edited.size();
    edited = extended(edited, 40);
    EXPECT_EQ(reuse({edited})[0], kept - kept % kReuseBlock);
  }
  EXPECT_THAT(reuse({other}), ElementsAre(200));
}

TEST_F(Scheduling, UnderALongSystemPromptTheOldestStillGoesFirst) {
  const std::vector<Token> system = extended({}, 200);
  const auto question = [&](Token mark) {
    std::vector<Token> tokens = system;
    tokens.insert(tokens.end(), 10, mark);
    return tokens;
  };
  for (const Token mark : {1, 2, 3, 1, 4}) reuse({question(mark)});
  EXPECT_THAT(reuse({question(1), question(3), question(4)}), ElementsAre(209, 209, 209));
}

TEST_F(Scheduling, TheSameOpeningDoesNotReplaceALongAnswer) {
  Outcome story;
  scheduler_.submit(recorded({.prompt = {1, 2, 3}, .codec = nullptr, .max_tokens = 150}, story));
  reuse({});
  story.tokens.insert(story.tokens.begin(), {1, 2, 3});
  EXPECT_THAT(reuse({{1, 2, 3, (story.tokens[3] + 1) % 100}}), ElementsAre(3));
  EXPECT_THAT(reuse({story.tokens}), ElementsAre(152));
}

TEST_F(Scheduling, APromptThatArrivesSeveralTimesIsReadOnce) {
  const std::vector<Token> prompt = extended({}, 700);
  EXPECT_THAT(reuse({prompt, prompt, prompt}), ElementsAre(0, 699, 699));
}

TEST_F(Scheduling, ARecurrentStateIsReusedWhereTextsUsuallyPart) {
  const LoadedModel model = random_model(Dtype::int8, {}, kDeltaNetModel);
  Instance instance(model, {.threads = 2, .sequences = 3});
  Scheduler scheduler(instance, Reuse::anywhere);
  const std::vector<Token> prompt = extended({}, 500);
  const auto parting_at = [&](size_t shared, size_t own) {
    std::vector<Token> tokens(prompt.begin(), prompt.begin() + static_cast<ptrdiff_t>(shared));
    tokens.push_back((prompt[shared] + 1) % 100);
    return extended(tokens, own);
  };
  EXPECT_THAT(reuse_in(scheduler, {prompt, prompt}), ElementsAre(0, testing::Ge(491)));
  EXPECT_GE(reuse_in(scheduler, {parting_at(496, 20)})[0], 492U) << "a chat's next turn";
  EXPECT_GE(reuse_in(scheduler, {parting_at(400, 100)})[0], 372U) << "another question";
  reuse_in(scheduler, {parting_at(202, 300)});
  EXPECT_GE(reuse_in(scheduler, {parting_at(200, 300)})[0], 192U) << "a system prompt";
}

TEST_F(Scheduling, RecurrentPromptsThatArriveTogetherReadTheirCommonStartOnce) {
  const LoadedModel model = random_model(Dtype::int8, {}, kDeltaNetModel);
  Instance instance(model, {.threads = 2, .sequences = 3});
  Scheduler scheduler(instance);
  const std::vector<Token> system = extended({}, 300);
  const std::vector<Token> example = extended(system, 50);
  EXPECT_THAT(
      reuse_in(scheduler, {extended(example, 200), extended(system, 200), extended(example, 200)}),
      ElementsAre(0, testing::Ge(248), testing::Ge(248)));
}

TEST_F(Scheduling, OneFailureLeavesTheOthersAlone) {
  Outcome failing;
  Outcome sound;
  GenerationRequest request = recorded({.prompt = {1}, .codec = nullptr}, failing);
  request.on_piece = [](const GeneratedPiece&) -> bool { throw std::runtime_error("full disk"); };
  scheduler_.submit(request);
  scheduler_.submit(recorded({.prompt = {2}, .codec = nullptr, .max_tokens = 5}, sound));
  while (scheduler_.unfinished() != 0) scheduler_.step();
  const std::exception_ptr failure = failing.report.value_or(GenerationReport{}).failure;
  ASSERT_TRUE(failure);
  EXPECT_EQ(error_of([&] { std::rethrow_exception(failure); }), "full disk");
  EXPECT_EQ(sound.tokens.size(), 5U);
}

}  // namespace
}  // namespace lacuna
