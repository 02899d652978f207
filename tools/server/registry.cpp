#include "tools/server/registry.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/os.h"
#include "tools/hub/cache.h"

namespace lacuna {

Registry::Entry::Entry(std::shared_ptr<const Offer> named, Model opened, Batcher batcher,
                       size_t asked)
    : offer(std::move(named)),
      model(std::move(opened)),
      dispatcher(model, std::move(batcher)),
      enough_context(asked >= model.info().trained_context ||
                             dispatcher.context() >= model.info().trained_context
                         ? SIZE_MAX
                         : std::max(asked, dispatcher.context())) {}

std::optional<Registry::Seconds> Registry::Entry::time_left() const {
  if (keep_alive < Seconds::zero()) return std::nullopt;
  return claims != 0 ? keep_alive : keep_alive - Seconds(Clock::now() - last_used);
}

bool Registry::Entry::is_due() const {
  const std::optional<Seconds> left = time_left();
  return claims == 0 && (is_leaving() || (left && *left <= Seconds::zero()));
}

Registry::Claim::Claim(Registry& registry, Offer offer, Wishes wishes)
    : registry_(registry),
      offer_(std::make_shared<const Offer>(std::move(offer))),
      wishes_(wishes) {
  if (registry.options_.loading.session.context != 0) wishes_.context = 0;
  const std::lock_guard lock(registry.mutex_);
  registry.waiting_.push_back(this);
  registry.grant_claims();
  if (entry_ == nullptr) registry.wake();
}

Registry::Claim::~Claim() {
  const std::lock_guard lock(registry_.mutex_);
  registry_.waiting_.remove(this);
  if (entry_ != nullptr) entry_->last_used = Clock::now();
  if (entry_ == nullptr || --entry_->claims == 0) registry_.wake();
}

bool Registry::Claim::await(std::chrono::milliseconds patience) {
  Lock lock(registry_.mutex_);
  registry_.has_answers_.wait_for(lock, patience, [&] { return entry_ != nullptr || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  return entry_ != nullptr;
}

bool Registry::Claim::is_granted() const {
  const std::lock_guard lock(registry_.mutex_);
  return entry_ != nullptr;
}

const Model& Registry::Claim::model() const { return entry_->model; }

Dispatcher& Registry::Claim::dispatcher() const { return entry_->dispatcher; }

void Registry::Claim::retire_model() {
  const std::lock_guard lock(registry_.mutex_);
  if (entry_ != nullptr) entry_->is_retired = true;
}

Registry::Registry(RegistryOptions options)
    : options_(std::move(options)), loader_(options_.loading), thread_([this] { run(); }) {}

Registry::~Registry() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    wake();
  }
  loader_.give_up();
  thread_.join();
}

void Registry::unload(const Offer& offer) {
  const std::string identity = offer.identity();
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.identity == identity) entry.keep_alive = Seconds::zero();
  }
  wake();
}

std::vector<Registry::Loaded> Registry::loaded() const {
  const std::lock_guard lock(mutex_);
  std::vector<Loaded> models;
  for (const Entry& entry : entries_) {
    if (entry.is_due()) continue;
    models.push_back({*entry.offer, entry.dispatcher.context(),
                      entry.model.info().bytes_per_token + entry.dispatcher.cache_bytes(),
                      entry.time_left()});
  }
  return models;
}

size_t Registry::longest_context() const {
  const std::lock_guard lock(mutex_);
  return longest_context_;
}

size_t Registry::load_count() const {
  const std::lock_guard lock(mutex_);
  return load_count_;
}

void Registry::wake() {
  has_news_ = true;
  has_work_.notify_one();
}

void Registry::run() {
  Lock lock(mutex_);
  while (!is_stopping_) {
    has_news_ = false;
    bool has_worked = false;
    unless_out_of_memory([&] { has_worked = tend(lock); }, [] {});
    if (!lock) lock.lock();
    if (has_worked) continue;
    Seconds pause = std::chrono::minutes(1);
    for (const Entry& entry : entries_) {
      if (entry.claims == 0) pause = std::min(pause, entry.time_left().value_or(pause));
    }
    has_work_.wait_for(lock, pause, [this] { return has_news_; });
  }
}

bool Registry::tend(Lock& lock) {
  update_preparations();
  const auto can_be_loaded = [this](const Claim* claim) {
    return is_absent(*claim) && preparations_.at(claim->identity_).is_done;
  };
  if (std::ranges::none_of(waiting_, can_be_loaded)) {
    for (Entry& entry : entries_) entry.is_in_the_way = false;
  }
  grant_claims();
  if (const auto due = std::ranges::find_if(entries_, &Entry::is_due); due != entries_.end()) {
    std::list<Entry> leaving;
    leaving.splice(leaving.end(), entries_, due);
    lock.unlock();
    const std::string name = leaving.front().offer->name;
    leaving.clear();
    os::return_free_memory();
    options_.loading.log("Unloaded " + name);
    return true;
  }
  const auto next = std::ranges::find_if(waiting_, can_be_loaded);
  return next != waiting_.end() && (load(**next, lock) == Outcome::settled || make_room());
}

void Registry::grant_claims() {
  for (Entry& entry : entries_) entry.is_outgrown = false;
  const size_t granted = waiting_.remove_if([this](Claim* claim) {
    const auto entry = std::ranges::find(entries_, claim->identity_, &Entry::identity);
    if (entry == entries_.end()) return false;
    Wishes& wishes = claim->wishes_;
    // So it outlasts a reload too.
    if (!wishes.keep_alive) wishes.keep_alive = entry->keep_alive;
    entry->is_outgrown |= wishes.context > entry->enough_context;
    if (entry->is_leaving()) return false;
    claim->entry_ = &*entry;
    ++entry->claims;
    entry->offer = claim->offer_;
    entry->keep_alive = *wishes.keep_alive;
    return true;
  });
  if (granted != 0) has_answers_.notify_all();
}

bool Registry::is_absent(const Claim& claim) const {
  return std::ranges::count(entries_, claim.identity_, &Entry::identity) == 0;
}

/// One goes on when its clients have left, or an impatient one would never get its model.
void Registry::update_preparations() {
  std::erase_if(preparations_, [this](const auto& named) {
    const auto awaits_it = [&](const Claim* claim) { return claim->identity_ == named.first; };
    return named.second.is_done && std::ranges::none_of(waiting_, awaits_it);
  });
  for (const Claim* claim : waiting_) {
    if (!is_absent(*claim) || preparations_.contains(claim->identity_)) continue;
    Preparation& preparation = preparations_[claim->identity_];
    const auto prepare = [this, &preparation, offer = claim->offer_] {
      try {
        preparation.files = loader_.prepare(*offer);
      } catch (const std::exception&) {
        preparation.failure = std::current_exception();
      }
      const std::lock_guard lock(mutex_);
      preparation.is_done = true;
      wake();
    };
    try {
      preparation.thread = std::async(std::launch::async, prepare);
    } catch (const std::exception&) {
      preparation.failure = std::current_exception();
      preparation.is_done = true;
    }
  }
}

/// The claim may go while the lock is released.
Registry::Outcome Registry::load(const Claim& claim, Lock& lock) {
  const std::shared_ptr<const Offer> offer = claim.offer_;
  const std::string identity = claim.identity_;
  const Preparation& preparation = preparations_.at(identity);
  size_t context = 0;
  for (const Claim* other : waiting_) {
    if (other->identity_ == identity) context = std::max(context, other->wishes_.context);
  }
  lock.unlock();
  std::list<Entry> made;
  std::exception_ptr failure = preparation.failure;
  try {
    if (!failure) open_into(made, offer, preparation.files, context);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  os::return_free_memory();
  lock.lock();
  if (!failure && made.empty()) return Outcome::lacks_room;
  preparations_.erase(identity);
  if (failure) {
    refuse_claims(identity, failure);
    return Outcome::settled;
  }
  made.front().keep_alive = options_.keep_alive;
  longest_context_ = std::max(longest_context_, made.front().dispatcher.context());
  ++load_count_;
  entries_.splice(entries_.end(), made);
  grant_claims();
  return Outcome::settled;
}

/// Makes nothing if there is no room. To open a model takes memory already, so that is not tried
/// until there is as much as it needed the last time, or else as its file has.
void Registry::open_into(std::list<Entry>& made, const std::shared_ptr<const Offer>& offer,
                         const Loader::Files& files, size_t context) {
  const lacuna_runtime_info runtime = runtime_info();
  const uint64_t room =
      runtime.memory_budget - std::min(runtime.memory_budget, runtime.memory_taken);
  const auto [needed, is_new] = needed_bytes_.try_emplace(offer->identity());
  // One that may never fit should drive out no other.
  std::error_code error;
  const uint64_t file_bytes = bytes_in(std::filesystem::canonical(files.path, error));
  if (is_new && file_bytes <= runtime.memory_budget) needed->second = file_bytes;
  if (runtime.memory_taken != 0 && room < needed->second) return;
  const Model model = loader_.open_model(*offer, files);
  std::optional<Batcher> batcher = loader_.open_batcher(model, *offer, context);
  needed->second = batcher ? batcher->info().memory_reserved : room + 1;
  if (!batcher) return;
  // Now, since a request that built the tokenizer would hold up all others that are being read.
  std::ignore = model.tokenize("");
  made.emplace_back(offer, model, std::move(*batcher), context);
}

void Registry::refuse_claims(const std::string& identity, const std::exception_ptr& failure) {
  waiting_.remove_if([&](Claim* claim) {
    if (claim->identity_ == identity) claim->failure_ = failure;
    return claim->identity_ == identity;
  });
  has_answers_.notify_all();
}

/// True if a model can leave at once.
bool Registry::make_room() {
  Entry* idlest = nullptr;
  for (Entry& entry : entries_) {
    if (entry.claims != 0) continue;
    if (idlest == nullptr || entry.last_used < idlest->last_used) idlest = &entry;
  }
  if (idlest != nullptr) {
    idlest->is_in_the_way = true;
  } else if (!entries_.empty() && std::ranges::none_of(entries_, &Entry::is_leaving)) {
    // A model that is never idle would keep the others out for ever.
    entries_.front().is_in_the_way = true;
  }
  return idlest != nullptr;
}

}  // namespace lacuna
