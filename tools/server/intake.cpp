#include "tools/server/intake.h"

#include "tools/server/fields.h"

namespace lacuna {

Intake::Body::Body(Intake& intake, Exchange& http) : intake_(intake), lease_(intake.budget_) {
  http.read_body([this](std::string_view piece) {
    lease_.cover(text_.size() + piece.size());
    text_ += piece;
  });
  replace_lone_surrogates(text_);
}

void Intake::Body::read(const std::function<void(std::string_view)>& use) const {
  constexpr size_t kSmallBodyBytes = size_t{64} << 10;
  /// About how many times its size a body takes besides while it is read.
  constexpr size_t kReadingFactor = 7;
  MemoryBudget& budget = intake_.budget_;
  const bool is_large = text_.size() > kSmallBodyBytes;
  const std::lock_guard turn(is_large ? intake_.large_turn_ : intake_.small_turn_);
  MemoryBudget::Lease reading(budget);  // It ends before the next body's turn.
  if (is_large) reading.cover(std::min(kReadingFactor * text_.size(), budget.capacity() / 2));
  on_large_stack([&] { use(text_); });
}

}  // namespace lacuna
