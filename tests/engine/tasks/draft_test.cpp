#include <numeric>

#include "tests/support/support.h"

namespace lacuna {
namespace {

/// The seconds of a made-up machine, and a draft whose tokens are right by chance.
struct Simulation {
  double pass = 1;
  double row = 0.04;
  double draft_step = 0.08;
  double accuracy = 0.8;
  double confidence = 0.8;
};

/// Writes as the drafter would, and gives the speed against that without a draft.
double speedup(const Simulation& world, size_t tokens, DraftLedger& ledger) {
  std::mt19937 random = seeded(3);
  double seconds = 0;
  size_t written = 0;
  while (written < tokens) {
    size_t made = 0;
    size_t offered = 0;
    double chance = 1;
    const auto pays = [&] { return ledger.pays_to_draft(chance * ledger.usual_chance(), 1); };
    const bool is_exploring = !pays();
    const bool starts =
        !ledger.needs_a_plain_pass() && (!is_exploring || ledger.affords_to_explore());
    for (bool goes_on = starts; goes_on; ++made) {
      ledger.note_step(world.draft_step);
      chance *= ledger.chance(world.confidence);
      goes_on = (is_exploring || ledger.pays_to_check(chance)) && ++offered < kMaxDraftTokens &&
                !is_exploring && pays();
    }
    const double drafting = static_cast<double>(made) * world.draft_step;
    const double checking = world.pass + static_cast<double>(offered) * world.row;
    if (made != 0) ledger.note_drafting(drafting, offered);
    ledger.note_pass(1, 1 + offered, checking);
    seconds += drafting + checking;
    ++written;
    bool is_right = true;
    for (size_t i = 0; i < made && is_right; ++i) {
      is_right = std::bernoulli_distribution(world.accuracy)(random);
      ledger.note_draft_token(world.confidence, is_right, i < offered);
      written += is_right && i < offered ? 1 : 0;
    }
  }
  return static_cast<double>(written) * world.pass / seconds;
}

double speedup(const Simulation& world, size_t tokens) {
  DraftLedger ledger;
  return speedup(world, tokens, ledger);
}

TEST(DraftLedger, ComesNearTheBestFixedNumberOfDraftTokens) {
  for (const Simulation& world : {Simulation{},
                                  {.accuracy = 0.6},
                                  {.accuracy = 0.97, .confidence = 0.3},
                                  {.row = 0.3},
                                  {.draft_step = 0.3}}) {
    double best = 0;
    for (int draft_tokens = 0; draft_tokens <= int{kMaxDraftTokens}; ++draft_tokens) {
      const double tokens = (1 - std::pow(world.accuracy, draft_tokens + 1)) / (1 - world.accuracy);
      best = std::max(best, tokens / (world.pass + draft_tokens * (world.row + world.draft_step)));
    }
    EXPECT_GT(speedup(world, 4000), 0.93 * best);
  }
}

TEST(DraftLedger, AUselessDraftCostsLittle) {
  for (const Simulation& world : {Simulation{.accuracy = 0, .confidence = 0.99},
                                  {.accuracy = 0, .confidence = 0.01},
                                  {.draft_step = 1, .accuracy = 0.9, .confidence = 0.99},
                                  {.row = 1}}) {
    EXPECT_GT(speedup(world, 128), 0.95);
    EXPECT_GT(speedup(world, 4000), 0.975);
  }
}

TEST(DraftLedger, NoticesWhenADraftBecomesUseful) {
  DraftLedger ledger;
  EXPECT_LT(speedup({.accuracy = 0}, 500, ledger), 1);
  EXPECT_GT(speedup({}, 500, ledger), 1.8);
}

TEST(DraftLedger, RecoversFromPassesThatWereHeldUp) {
  DraftLedger ledger;
  EXPECT_LT(speedup({.row = 2}, 3, ledger), 1);
  EXPECT_GT(speedup({}, 1000, ledger), 1.8);
}

TEST(Excerpt, KeepsTheOpeningAndTheEndAndReadsOnlyWhatIsNew) {
  constexpr size_t kContext = 512;
  const ModelSpec spec = small_spec({{"vocab_size", 9000}});
  Arena arena;
  PagePool pages;
  Sequence sequence(Decoder(spec).needs.cache, {KvType::fp16, kContext, 256}, pages, arena);
  std::vector<Token> text(9002);
  std::iota(text.begin(), text.end(), 0);
  Excerpt excerpt;
  const auto read = [&](size_t size) {
    excerpt.follow(Tokens(text).first(size), sequence, kContext, spec.vocabulary);
    EXPECT_EQ(sequence.tokens()[1], 1);
    EXPECT_EQ(sequence.tokens().back(), size <= spec.vocabulary ? text[size - 1] : 0);
    EXPECT_LE(sequence.tokens().size() + kMaxDraftTokens, kContext);
    const size_t pending = sequence.pending();
    sequence.end_pass(pending);
    return pending;
  };
  EXPECT_EQ(read(100), 100U);
  EXPECT_EQ(read(100), 1U);
  EXPECT_LE(read(5000), 320U);
  size_t total = 0;
  for (size_t size = 5002; size <= text.size(); size += 2) total += read(size);
  EXPECT_LT(total, 3 * 4000U);
  EXPECT_LE(read(60), 60U);
  EXPECT_TRUE(std::ranges::equal(sequence.tokens(), Tokens(text).first(60)));
}

}  // namespace
}  // namespace lacuna
