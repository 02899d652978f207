#include <lacuna/lacuna.hpp>

#include "engine/schedule/scheduler.h"
#include "engine/tasks/embed/text_embedding.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

using testing::FloatNear;
using testing::IsEmpty;
using testing::Pointwise;

TEST(Pooler, JoinsCutsAndNormalizes) {
  Pooler pooler({Pooling::mean, Pooling::max, Pooling::last}, 2);
  const float states[] = {4, -3, 0, -1};
  pooler.add(states, 0);
  pooler.add(states + 2, 1);
  // (2, -2), (4, -1) and the 0 of (0, -1) have the length 5.
  EXPECT_THAT(pooler.finish(5), Pointwise(FloatNear(1e-7F), {0.4F, -0.4F, 0.8F, -0.2F, 0.0F}));
}

class EmbeddingTexts : public testing::Test {
 protected:
  Model model_{demo_path()};
  Session session_{model_};
  std::vector<std::string> texts_{"And he said unto them", "And he said", "Amen"};
};

TEST_F(EmbeddingTexts, TextsShareAPassWithAnAnswerAndNothingChanges) {
  GenerateOptions greedy;
  greedy.temperature = 0;
  greedy.max_tokens = 5;
  Batcher batcher(model_, {}, 4);
  std::string answer;
  batcher.submit(model_.tokenize(texts_[0]), greedy,
                 [&](const Answer& whole, const auto& /*failure*/) { answer = whole.text; });
  batcher.step();
  std::vector<Embedding> embeddings(texts_.size());
  for (size_t i = 0; i < texts_.size(); ++i) {
    batcher.submit_embedding(
        model_.tokenize_for_embedding(texts_[i]), {},
        [&, i](Embedding whole, const auto& /*failure*/) { embeddings[i] = std::move(whole); });
  }
  batcher.step();
  EXPECT_EQ(embeddings, session_.embed_many(texts_));
  EXPECT_EQ(embeddings[1], Session(model_).embed(texts_[1]));
  EXPECT_EQ(embeddings[1].size(), model_.embedding_dimensions());
  while (batcher.step() != 0) {
  }
  EXPECT_EQ(answer, session_.generate_text(texts_[0], greedy).text);
}

TEST_F(EmbeddingTexts, ACancelledOneIsEmptyAndLeavesNoTrace) {
  const std::vector<lacuna_token> tokens = model_.tokenize_for_embedding(texts_[0]);
  EmbedOptions options;
  int polls = 0;
  options.is_cancelled = [&] { return ++polls > 2; };
  EXPECT_THAT(session_.embed_tokens(tokens, options), IsEmpty());
  EXPECT_EQ(session_.embed_tokens(tokens), Session(model_).embed(texts_[0]));

  options.is_cancelled = []() -> bool { throw std::runtime_error("enough"); };
  EXPECT_EQ(error_of([&] { session_.embed("a", options); }), "enough");
  Batcher batcher(model_);
  std::exception_ptr failure;
  batcher.submit_embedding(tokens, options,
                           [&](const Embedding& /*none*/, const auto& cause) { failure = cause; });
  EXPECT_EQ(batcher.step(), 0U);
  EXPECT_TRUE(failure);
}

TEST_F(EmbeddingTexts, BadInputIsNamed) {
  EXPECT_THAT(error_of([&] { session_.embed_tokens({}); }), HasSubstr("no tokens"));
  EXPECT_THAT(error_of([&] { session_.embed_tokens({-1}); }), HasSubstr("token -1"));
  EXPECT_THAT(error_of([&] {
                session_.embed_many({"a", std::string(50'000, '#')});
              }),
              AllOf(HasSubstr("text 1"), HasSubstr("the context holds")));
  const lacuna_text text{"a", 1};
  EXPECT_EQ(lacuna_embed(session_.handle(), &text, 1, nullptr, nullptr, nullptr),
            LACUNA_INVALID_ARGUMENT);
}

/// Windows and recurrent states are where a reused start could go wrong.
TEST(TextEmbedding, DependsNeitherOnTheCacheNorOnThePasses) {
  std::vector<Token> tokens(300);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i * i % 47);
  for (const char* family : {"qwen3", "gemma4", "qwen3.5"}) {
    const LoadedModel model(open_source(source_path("tests/fixtures/families") / family), {}, {});
    for (const Pooling pooling : {Pooling::last, Pooling::weighted_mean}) {
      const auto embed = [&](Instance& instance, size_t& reused) {
        std::vector<float> result;
        EmbeddingRequest request{tokens, {pooling}, model.spec().hidden_size, 200};
        request.on_end = [&](const GenerationReport& report, std::span<const float> embedding) {
          result.assign(embedding.begin(), embedding.end());
          reused = report.reused_tokens;
        };
        Scheduler scheduler(instance);
        scheduler.submit(std::make_unique<TextEmbedding>(request, instance.task_context()));
        while (scheduler.unfinished() != 0) scheduler.step();
        return result;
      };
      Instance fresh(model, {.context = 512, .threads = 1});
      Instance used(model, {.context = 512, .threads = 2, .sequences = 2});
      used.feed(Tokens(tokens).first(150));
      size_t reused = 0;
      const std::vector<float> expected = embed(fresh, reused);
      EXPECT_EQ(expected.size(), model.spec().hidden_size);
      EXPECT_EQ(embed(used, reused), expected) << family;
      EXPECT_EQ(reused, 150U) << family;
      EXPECT_EQ(embed(used, reused), expected) << family;
    }
  }
}

}  // namespace
}  // namespace lacuna
