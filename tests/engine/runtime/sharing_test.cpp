#include <thread>

#include "tests/support/support.h"

namespace lacuna {
namespace {

TEST(Turns, OneTakerHoldsItAtATimeAndAllGetThrough) {
  Turns turns;
  size_t count = 0;
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&] {
      Turns::Taker taker(turns);
      for (int round = 0; round < 500; ++round) {
        const std::lock_guard turn(taker);
        const size_t before = count;
        const std::lock_guard again(taker);
        std::this_thread::yield();
        count = before + 1;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(count, 1500U);
}

TEST(Turns, ATakerThatNeverRestsLetsAnotherIn) {
  Turns turns;
  bool has_been_in = false;
  Turns::Taker busy(turns);
  std::unique_lock turn(busy);
  std::thread newcomer([&] {
    Turns::Taker taker(turns);
    const std::lock_guard own(taker);
    has_been_in = true;
  });
  while (!has_been_in) {
    turn.unlock();
    turn.lock();
  }
  turn.unlock();
  newcomer.join();
  EXPECT_TRUE(has_been_in);
}

TEST(MemoryLedger, EachShareBorrowsAtMostAnEqualPartOfWhatIsLeft) {
  MemoryLedger ledger(1000);
  std::ignore = ledger.free_without_shares();
  MemoryLedger::Share first(ledger, {{&ledger, 100}}, 100);
  EXPECT_TRUE(first.borrow(500));
  EXPECT_THAT(error_of([&] { MemoryLedger::Share(ledger, {}, 301); }), HasSubstr("leave 300"));
  MemoryLedger::Share second(ledger, {{&ledger, 100}}, 200);
  EXPECT_FALSE(second.borrow(101));
  EXPECT_FALSE(first.borrow(301));
  EXPECT_TRUE(first.borrow(300));
  EXPECT_TRUE(second.borrow(300));
  EXPECT_EQ(ledger.balance().taken, 1000U);
}

TEST(MemoryLedger, AnExtraGivesWayToWhatAnyShareBorrows) {
  MemoryLedger ledger(1000);
  std::ignore = ledger.free_without_shares();
  MemoryLedger::Share first(ledger, {}, 200);
  MemoryLedger::Share second(ledger, {}, 200);
  EXPECT_FALSE(first.has_room_for_extra(601));
  const auto extra = std::make_shared<int>();
  first.keep_extra(extra, 500);
  EXPECT_TRUE(second.borrow(100));
  EXPECT_EQ(extra.use_count(), 2);
  EXPECT_TRUE(second.borrow(101));
  EXPECT_EQ(extra.use_count(), 1);
  first.keep_extra(extra, 500);
  EXPECT_EQ(extra.use_count(), 1);
  EXPECT_EQ(ledger.balance().taken, 501U);
}

}  // namespace
}  // namespace lacuna
