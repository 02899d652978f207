// Sequences share the pages of one pool, which may be too small for them all.
#include "engine/tasks/embed/text_embedding.h"
#include "tests/engine/schedule/scheduling.h"

namespace lacuna {
namespace {

class Paging : public Scheduling {
 protected:
  /// The pool then holds one whole context, and so many eighths of another.
  static void limit_memory(const LoadedModel& model, InstanceOptions& options, size_t eighths) {
    Backend backend({}, options.threads);
    const Capacity capacity = wanted_capacity(model, options);
    const Footprint own = footprint_of(model.spec(), capacity, backend);
    options.memory = model.bytes_per_token() + own.fixed + own.of_sequence * (8 + eighths) / 8;
    if (!options.draft) return;
    const LoadedModel& draft = *options.draft;
    options.memory +=
        draft.bytes_per_token() +
        memory_needed(draft.spec(), Drafter::capacity_beside(draft, capacity), backend);
  }

  static void finish(Scheduler& scheduler) {
    while (scheduler.unfinished() != 0) scheduler.step();
  }

  void play_round(size_t round);
  void expect_lone_bits(const LoadedModel& model, KvType type, const GenerationRequest& request,
                        const Outcome& among);

  GenerationReport sum_;
  size_t cancelled_ = 0;
  size_t losses_ = 0;  ///< Steps in which a slot lost more tokens than a draft has.
};

void Paging::expect_lone_bits(const LoadedModel& model, KvType type,
                              const GenerationRequest& request, const Outcome& among) {
  Outcome lone = alone(model, request, {.threads = 1, .cache_type = type});
  ASSERT_TRUE(among.report);
  const GenerationReport report = among.report.value_or(GenerationReport{});
  ASSERT_FALSE(report.failure);
  if (report.ending == Ending::cancelled) {
    ++cancelled_;
    lone.tokens.resize(among.tokens.size());
    lone.logits.resize(among.logits.size());
  }
  ASSERT_EQ(among.tokens, lone.tokens);
  ASSERT_TRUE(among.logits == lone.logits);
  sum_.reused_tokens += report.reused_tokens;
  sum_.accepted_tokens += report.accepted_tokens;
}

void Paging::play_round(size_t round) {
  const char* settings = std::array{kPlainModel, kWindowModel, kDeltaNetModel, kConvolutionModel,
                                    kSharedCacheModel}[round / 6];
  const LoadedModel model = round % 3 == 0   ? random_model(Dtype::bf16, {}, settings)
                            : round % 3 == 1 ? random_model(Dtype::int4, {2, 4}, settings)
                                             : random_model(Dtype::int8, {}, settings);
  const KvType type = round % 4 == 0 ? KvType::fp16 : KvType::int8;
  InstanceOptions options{.threads = 1 + below(4), .cache_type = type, .sequences = 1 + below(6)};
  options.decode_threads = below(options.threads + 1);
  // Some drafts are of another family, and so nearly always wrong.
  if (round % 2 == 1) options.draft = random_draft(round % 6 == 1 ? kDeltaNetModel : settings);
  if (round % 6 != 5) limit_memory(model, options, below(8));
  if (below(2) == 0) options.prompt_cache = {folder_ / concat("prompts", round), KeptPrompts::all};
  Instance shared(model, options);
  ASSERT_EQ(shared.capacity().context, 1024U);
  Scheduler scheduler(shared);
  std::vector<std::vector<Token>> texts{extended({}, 50)};
  std::vector<GenerationRequest> requests;
  std::vector<Outcome> outcomes(20);
  while (requests.size() < outcomes.size() || scheduler.unfinished() != 0) {
    while (requests.size() < outcomes.size() && below(6) == 0) {
      requests.push_back(random_request(texts));
      if (below(4) == 0) requests.back().max_tokens += 150;
      if (below(2) == 0) requests.back().system_tokens = below(400);
      GenerationRequest request = recorded(requests.back(), outcomes[requests.size() - 1]);
      if (below(4) == 0) request.keep_going = [left = below(30)]() mutable { return left-- > 0; };
      texts.push_back(request.prompt);
      scheduler.submit(std::move(request));
    }
    make_drafts_pay(shared);
    const Sequence& watched = shared.sequence(below(shared.capacity().sequences));
    const size_t before = watched.tokens().size();
    scheduler.step();
    ASSERT_LE(shared.pages().used_bytes(), shared.capacity().page_budget);
    losses_ += watched.tokens().size() + kMaxDraftTokens < before ? 1 : 0;
    if (below(8) == 0) texts.emplace_back(watched.tokens().begin(), watched.tokens().end());
  }

  shared.finish_writing();
  for (size_t i = 0; i < shared.capacity().sequences; ++i) shared.sequence(i).rewind(0);
  EXPECT_EQ(shared.pages().used_bytes(), 0U) << "a page has leaked";
  for (size_t i = 0; i < requests.size(); ++i) {
    SCOPED_TRACE(concat("request ", i));
    expect_lone_bits(model, type, requests[i], outcomes[i]);
  }
}

TEST_F(Paging, AnAnswerIsTheSameToTheBitThroughJoinsForksRewindsAndEvictions) {
  for (size_t round = 0; round < 30 && !HasFailure(); ++round) {
    SCOPED_TRACE(concat("round ", round));
    play_round(round);
  }
  // The schedules did reach what they are meant to.
  EXPECT_GT(cancelled_, 10U);
  EXPECT_GT(losses_, 50U);
  EXPECT_GT(sum_.reused_tokens, 5000U);
  EXPECT_GT(sum_.accepted_tokens, 50U);
}

TEST_F(Paging, MemoryIsTakenOnlyAsItFills) {
  const LoadedModel model = random_model(Dtype::int8, {}, kPlainModel);
  Instance instance(model, {.threads = 1, .sequences = 4});
  EXPECT_EQ(instance.pages().used_bytes(), 0U);
  instance.feed(extended({}, 129));
  EXPECT_EQ(instance.pages().used_bytes(), instance.sequence().most_bytes() / 4);
}

TEST_F(Paging, EightConversationsWithOneLongStartTakeLittleMoreThanOne) {
  const LoadedModel model = random_model(Dtype::int8, {}, kPlainModel);
  const std::vector<Token> start = extended({}, 3000);
  const auto bytes_of = [&](size_t count, bool are_together) {
    Instance instance(model, {.context = 4096, .threads = 2, .sequences = 8});
    Scheduler scheduler(instance);
    for (size_t i = 0; i < count; ++i) {
      scheduler.submit({.prompt = extended(start, 30), .codec = nullptr, .max_tokens = 30});
      if (!are_together) finish(scheduler);
    }
    finish(scheduler);
    EXPECT_GT(instance.sequence(count - 1).cached(), 3000U);
    return instance.pages().used_bytes();
  };
  const uint64_t of_one = bytes_of(1, true);
  EXPECT_LT(bytes_of(8, true), of_one * 3 / 2);
  EXPECT_LT(bytes_of(8, false), of_one * 3 / 2);
}

TEST_F(Paging, IdleConversationsGoFirstAndThenRequestsWait) {
  const LoadedModel model = random_model(Dtype::int8, {}, kPlainModel);
  InstanceOptions options{.threads = 1, .sequences = 4};
  limit_memory(model, options, 0);  // 8 pages
  Instance instance(model, options);
  Scheduler scheduler(instance);
  const std::vector<Token> oldest = extended({1}, 350);
  const std::vector<Token> newer = extended({2}, 350);
  for (const auto& prompt : {oldest, newer, extended({3}, 350)}) reuse_in(scheduler, {prompt});
  EXPECT_THAT(reuse_in(scheduler, {newer}), ElementsAre(350));
  EXPECT_THAT(reuse_in(scheduler, {oldest}), ElementsAre(256)) << "it lost only its last page";

  std::array<Outcome, 2> outcomes;
  for (Outcome& outcome : outcomes) {
    scheduler.submit(
        recorded({.prompt = extended({}, 600), .codec = nullptr, .max_tokens = 20}, outcome));
  }
  while (!outcomes[0].report) scheduler.step();
  EXPECT_TRUE(outcomes[1].tokens.empty());
  finish(scheduler);
  EXPECT_EQ(outcomes[1].tokens.size(), 20U);
}

TEST_F(Paging, ARequestThatMustWaitAnywayCostsIdleConversationsNothing) {
  const LoadedModel model = random_model(Dtype::int8, {}, kPlainModel);
  InstanceOptions options{.threads = 1, .sequences = 3};
  limit_memory(model, options, 0);
  Instance instance(model, options);
  Scheduler scheduler(instance);
  const std::vector<Token> idle = extended({1}, 200);
  reuse_in(scheduler, {idle});
  scheduler.submit({.prompt = extended({2}, 550), .codec = nullptr, .max_tokens = 20});
  scheduler.submit({.prompt = extended({3}, 550),
                    .codec = nullptr,
                    .keep_going = [left = 5]() mutable { return left-- > 0; }});
  finish(scheduler);
  EXPECT_THAT(reuse_in(scheduler, {idle}), ElementsAre(200));
}

TEST_F(Paging, AnswersThatOutgrowThePoolTogetherAllEndAsTheyWouldAlone) {
  for (const char* settings : {kPlainModel, kWindowModel, kDeltaNetModel}) {
    const LoadedModel model = random_model(Dtype::int8, {}, settings);
    InstanceOptions options{.threads = 2, .sequences = 3};
    limit_memory(model, options, 6);
    Instance instance(model, options);
    Scheduler scheduler(instance);
    std::vector<GenerationRequest> requests;
    std::array<Outcome, 3> outcomes;
    for (Outcome& outcome : outcomes) {
      requests.push_back({.prompt = extended({}, 20),
                          .codec = nullptr,
                          .sampler = {.temperature = 1, .seed = random_()}});
      scheduler.submit(recorded(requests.back(), outcome));
    }
    finish(scheduler);
    for (size_t i = 0; i < outcomes.size(); ++i) {
      EXPECT_EQ(outcomes[i].tokens.size(), 1004U);
      expect_lone_bits(model, KvType::int8, requests[i], outcomes[i]);
    }
  }
}

TEST_F(Paging, AnEmbeddingThatIsSuspendedPoolsEachTokenOnce) {
  const std::vector<Token> text = extended({}, 500);
  const auto embed = [&](bool is_suspended) {
    std::vector<float> result;
    const auto keep = [&](const GenerationReport& /*report*/, std::span<const float> embedding) {
      result.assign(embedding.begin(), embedding.end());
    };
    auto task = std::make_unique<TextEmbedding>(
        EmbeddingRequest{
            .tokens = text, .poolings = {Pooling::mean}, .dimensions = 16, .on_end = keep},
        instance_.task_context());
    Task& running = *task;
    scheduler_.submit(std::move(task));
    for (int step = 0; step < 2; ++step) scheduler_.step();
    if (is_suspended) {
      running.suspend();
      for (size_t i = 0; i < 3; ++i) instance_.sequence(i).rewind(0);
    }
    finish(scheduler_);
    return result;
  };
  EXPECT_THAT(embed(true), AllOf(testing::SizeIs(16), embed(false)));
}

TEST_F(Paging, ASystemTurnIsSharedAfterWindowsAndStatesHaveMovedOn) {
  for (const char* settings : {kWindowModel, kDeltaNetModel, kConvolutionModel}) {
    const LoadedModel model = random_model(Dtype::int8, {}, settings);
    Instance instance(model, {.threads = 1, .sequences = 2});
    Scheduler scheduler(instance);
    const std::vector<Token> system = extended({}, 300);
    for (const size_t reused : {0U, 300U, 300U}) {
      const GenerationRequest request{
          .prompt = extended(system, 600), .codec = nullptr, .max_tokens = 3, .system_tokens = 300};
      Outcome outcome;
      scheduler.submit(recorded(request, outcome));
      finish(scheduler);
      EXPECT_EQ(outcome.report.value_or(GenerationReport{}).reused_tokens, reused) << settings;
      expect_lone_bits(model, KvType::int8, request, outcome);
    }
  }
}

}  // namespace
}  // namespace lacuna
