#include "engine/schedule/scheduler.h"

#include <algorithm>
#include <utility>

namespace lacuna {
namespace {

// How many tokens of prompts one pass takes. Answers that are under way pause for that long, and
// so does a request that arrives meanwhile. But fewer than 32 waste much of a pass.
constexpr size_t kPromptTokensBesideAnswers = 32;
constexpr size_t kPromptTokensAmongSlots = 128;

/// A start that saves fewer tokens than this is not worth waiting for.
constexpr size_t kAwaitedTokens = 32;

/// The prompt goes on from the slot's last one, and keeps most of what the slot holds. To share a
/// system prompt or an opening is not to continue a conversation.
bool is_extension(Overlap overlap) {
  return overlap.common >= overlap.last_prompt && 2 * overlap.common >= overlap.held;
}

/// The prompt asks the last one again, or changes only the end of the text, as an edited message
/// does.
bool is_revision(Overlap overlap) {
  const bool is_rounded = overlap.common != 0 && overlap.common % kReuseBlock == 0;
  const size_t likely = overlap.common + (is_rounded ? kReuseBlock / 2 : 0);
  return overlap.common >= overlap.last_prompt || 4 * likely >= 3 * overlap.held;
}

/// Some templates open an answer in a way that they do not repeat in the next turn's prompt.
size_t question_end(const Task& task) {
  constexpr size_t kLongestOpening = 16;
  const size_t size = task.prompt().size();
  const size_t messages = task.whole_messages(size);
  return messages != 0 && size - messages <= kLongestOpening ? messages : size;
}

bool is_empty(Overlap overlap) { return overlap.held == 0; }
bool is_any(Overlap /*overlap*/) { return true; }

/// Where a sequence keeps a restart for a start that others share. Two questions may by chance open
/// with the same words, so that is a little earlier, unless the system turn ends there.
void expect_fork(const Slot& slot, size_t shared) {
  constexpr size_t kMargin = 8;
  slot.sequence.expect_fork(shared == slot.system_end ? shared : shared - kMargin);
}

MarkedPrompt marked_prompt(const Task& task) {
  constexpr size_t kMessages = 8;
  MarkedPrompt prompt{task.cacheable_start(), task.cache_salt(), task.system_tokens(), {}};
  for (size_t end = task.whole_messages(prompt.tokens.size());
       end != 0 && prompt.message_ends.size() < kMessages; end = task.whole_messages(end - 1)) {
    prompt.message_ends.insert(prompt.message_ends.begin(), end);
  }
  return prompt;
}

std::vector<Slot> slots_of(Instance& instance) {
  std::vector<Slot> slots;
  while (slots.size() < instance.capacity().sequences) {
    slots.push_back({instance.sequence(slots.size())});
  }
  return slots;
}

}  // namespace

Scheduler::Scheduler(Instance& instance, Reuse reuse)
    : instance_(instance), reuse_(reuse), slots_(slots_of(instance)) {}

void Scheduler::submit(GenerationRequest request) {
  waiting_.push_back(std::make_unique<Generation>(std::move(request), instance_.task_context()));
}

size_t Scheduler::unfinished() const {
  const auto is_busy = [](const Slot& slot) { return slot.task != nullptr; };
  return waiting_.size() + static_cast<size_t>(std::ranges::count_if(slots_, is_busy));
}

void Scheduler::step() {
  for_each_unfinished(&Task::poll);
  retire_ended();
  admit_waiting();
  const auto run = [this] {
    start_waiting();
    budget_.make_room();
    // An answer is the same without draft tokens.
    if (Drafter* drafter = instance_.drafter())
      unless_out_of_memory([&] { draft(*drafter); }, [] {});
    plan_pass();
    if (!works_.empty()) run_pass();
  };
  if (PromptCache* prompts = instance_.prompt_cache()) prompts->writer().collect();
  unless_out_of_memory(run, [this] { budget_.note_refusal(); });
  for (Slot& slot : slots_) keep_prompt(slot);
  retire_ended();
}

void Scheduler::cancel_all() {
  for_each_unfinished(&Task::cancel);
  retire_ended();
}

void Scheduler::for_each_unfinished(void (Task::*action)()) {
  for (const auto& task : waiting_) std::invoke(action, task);
  for (const Slot& slot : slots_) {
    if (slot.task) std::invoke(action, slot.task);
  }
}

/// A task is gone before it reports, since its callback may submit or throw.
void Scheduler::retire_ended() {
  for (Slot& slot : slots_) {
    if (!slot.task || !slot.task->has_ended()) continue;
    const std::unique_ptr<Task> ended = std::move(slot.task);
    budget_.note_ending();
    // One that was suspended has left a text too.
    slot.last_used = std::min(slot.last_used, clock_);
    if (ended->has_started()) {
      ended->release_sequence();
      // Any request takes such a slot first, so many embeddings do not drive out the chats.
      const bool is_spare = !ended->may_be_continued();
      slot.last_question_end =
          is_spare ? 0 : std::min(question_end(*ended), slot.sequence.tokens().size());
      slot.last_used = is_spare ? 0 : ++clock_;
    }
    ended->report_end();
  }
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto current = next++;
    if (!(*current)->has_ended()) continue;
    const std::unique_ptr<Task> ended = std::move(*current);
    waiting_.erase(current);
    ended->report_end();
  }
}

void Scheduler::admit_waiting() {
  const size_t idle = slots_.size() - (unfinished() - waiting_.size());
  const auto end =
      std::next(waiting_.begin(), static_cast<ptrdiff_t>(std::min(idle, waiting_.size())));
  const auto admit_by = [&](const auto& find) {
    for (auto next = waiting_.begin(); next != end; ++next) {
      Slot* slot = *next ? find(**next) : nullptr;
      if (slot == nullptr) continue;
      slot->task = std::move(*next);
      slot->arrival = clock_ + 1 + static_cast<size_t>(std::distance(waiting_.begin(), next));
    }
  };
  // Conversations go back to their slots before a newcomer can take one.
  admit_by([this](const Task& task) { return find_extended(task); });
  for (const auto suits : {is_empty, is_revision, is_any}) {
    admit_by([&](const Task& task) { return find_oldest(task, suits); });
  }
  clock_ += static_cast<size_t>(std::distance(waiting_.begin(), end));
  waiting_.erase(waiting_.begin(), end);
}

size_t Scheduler::common_start(const Slot& slot, const Task& task) const {
  const size_t common = slot.sequence.common_start(task.prompt());
  if (reuse_ == Reuse::anywhere) return common;
  if (slot.cache_salt != task.cache_salt()) return 0;
  const bool has_prompt = common >= slot.prompt_size;
  if (has_prompt && !slot.is_running() && common == slot.sequence.tokens().size()) return common;
  return std::max({common - common % kReuseBlock, task.whole_messages(common),
                   common >= slot.system_end ? slot.system_end : 0,
                   has_prompt ? slot.prompt_size : 0});
}

Overlap Scheduler::overlap(const Slot& slot, const Task& task) const {
  return {common_start(slot, task), slot.last_question_end, slot.sequence.tokens().size()};
}

/// Of the idle slots that the prompt extends, the one that has most of it.
Slot* Scheduler::find_extended(const Task& task) {
  Slot* best = nullptr;
  size_t most = 0;
  for (Slot& slot : slots_) {
    if (slot.task) continue;
    const Overlap found = overlap(slot, task);
    if (found.common <= most || !is_extension(found)) continue;
    best = &slot;
    most = found.common;
  }
  return best;
}

/// Of the idle slots that suit the prompt, the one that was used the longest ago.
Slot* Scheduler::find_oldest(const Task& task, bool (*suits)(Overlap)) {
  Slot* oldest = nullptr;
  for (Slot& slot : slots_) {
    if (slot.task || !suits(overlap(slot, task))) continue;
    if (oldest == nullptr || slot.last_used < oldest->last_used) oldest = &slot;
  }
  return oldest;
}

void Scheduler::start_waiting() {
  std::vector<Slot*> waiting;
  for (Slot& slot : slots_) {
    if (slot.task && !slot.is_running()) waiting.push_back(&slot);
  }
  std::ranges::sort(waiting, {}, &Slot::arrival);
  for (Slot* slot : waiting) {
    if (!budget_.is_short()) try_start(*slot);
  }
}

/// Starts from the longest cached start of the prompt, whichever slot has it. If a much longer
/// one is just being read, the task waits for that.
void Scheduler::try_start(Slot& slot) {
  Task& task = *slot.task;
  const auto cacheable_in = [&](const Slot& other) {
    return std::min(common_start(other, task), task.cacheable_start().size());
  };
  const Sequence* source = &slot.sequence;
  const size_t own = cacheable_in(slot);
  size_t cached = source->reusable(own);
  size_t shared = 0;
  size_t coming = 0;
  const Slot* reader = nullptr;
  for (const Slot& other : slots_) {
    const size_t common = cacheable_in(other);
    shared = std::max(shared, common);
    if (other.sequence.reusable(common) > cached) {
      source = &other.sequence;
      cached = source->reusable(common);
    }
    const bool is_prefilling = other.task && other.task->is_prefilling();
    if (is_prefilling && common > std::max(other.sequence.cached(), coming)) {
      reader = &other;
      coming = common;
    }
  }
  if (coming > cached + kAwaitedTokens) return expect_fork(*reader, coming);
  slot.cache_salt = task.cache_salt();
  slot.system_end = task.system_tokens();
  slot.prompt_size = task.prompt().size();
  if (source == &slot.sequence) {
    slot.sequence.rewind(own);
  } else {
    slot.sequence.share_start(*source, cached);
  }
  if (Drafter* drafter = instance_.drafter()) {
    drafter->keep_start(static_cast<size_t>(&slot - slots_.data()), own);
  }
  if (budget_.admits(slot)) start(slot, shared);
}

/// Other slots have `shared` of the prompt's tokens, whether or not those were of use.
void Scheduler::start(Slot& slot, size_t shared) {
  Sequence& sequence = slot.sequence;
  slot.kept_ends.clear();
  if (PromptCache* prompts = slot.task->uses_prompt_cache() ? instance_.prompt_cache() : nullptr) {
    const MarkedPrompt prompt = marked_prompt(*slot.task);
    prompts->writer().report();  // Not in the middle of an answer.
    prompts->load(sequence, prompt);
    slot.kept_ends = prompts->kept_ends(prompt);
  }
  slot.task->start(sequence);
  slot.reused = sequence.cached();
  keep_prompt(slot);
  // What has to reach the end of a shared start again keeps it for the next.
  for (const size_t end : {slot.system_end, shared}) {
    if (end > slot.reused + kAwaitedTokens) expect_fork(slot, end);
  }
}

void Scheduler::draft(Drafter& drafter) {
  std::vector<std::optional<DraftOrder>> orders;
  orders.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    orders.push_back(slot.task ? slot.task->draft_order() : std::nullopt);
  }
  drafter.propose(orders);
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (orders[i]) slots_[i].task->offer(drafter.draft_tokens(i));
  }
}

void Scheduler::plan_pass() {
  workers_.clear();
  works_.clear();
  std::vector<const Slot*> prefilling;
  size_t rows = 0;
  size_t draft_tokens = 0;
  const auto add = [&](const Slot& slot, Work work) {
    workers_.push_back(slot.task.get());
    works_.push_back(work);
    rows += work.count;
  };
  for (const Slot& slot : slots_) {
    if (!slot.is_running()) continue;
    if (slot.task->is_prefilling()) {
      prefilling.push_back(&slot);
    } else {
      add(slot, slot.task->next_work(kMaxDraftTokens - draft_tokens));
      draft_tokens += works_.back().draft_tokens;
    }
  }

  const size_t pace = !works_.empty()      ? kPromptTokensBesideAnswers
                      : slots_.size() != 1 ? kPromptTokensAmongSlots
                                           : Runner::kMaxRows;
  const size_t end =
      std::min(rows + std::max(pace, prefilling.size()), instance_.runner().max_rows());
  // Prompts share alike, and what a short one leaves goes to the longer ones.
  std::ranges::sort(prefilling, {}, [](const Slot* slot) { return slot->sequence.pending(); });
  for (size_t i = 0; i < prefilling.size(); ++i) {
    const Slot& slot = *prefilling[i];
    size_t count = (end - rows) / (prefilling.size() - i);
    // Windows and recurrent states can be kept only as they are after a pass.
    if (!slot.kept_ends.empty())
      count = std::min(count, slot.kept_ends.front() - slot.sequence.cached());
    add(slot, slot.task->next_work(count));
  }
}

void Scheduler::run_pass() {
  // A prompt can take long, so it is asked between layers.
  const auto is_still_wanted = [this] {
    for (Task* worker : workers_) {
      if (worker->is_prefilling()) worker->poll();
    }
    return !std::ranges::all_of(workers_, &Task::has_ended);
  };
  Runner& runner = instance_.runner();
  std::unique_lock turn(instance_.backend().turn);
  Stopwatch watch;
  if (!runner.run(works_, instance_.logits(), is_still_wanted)) return;
  if (Drafter* drafter = instance_.drafter()) note_pass(drafter->ledger(), watch.lap());
  instance_.pool().for_each(works_.size(), [&](size_t index) {
    const Output output = works_[index].output;
    size_t row = 0;
    for (size_t i = 0; i < index; ++i) row += works_[i].output == output ? works_[i].wanted : 0;
    const float* rows = output == Output::logits ? instance_.logits() : runner.hidden_states();
    workers_[index]->take(works_[index], rows + row * runner.width_of(output));
  });
  turn.unlock();  // A slow callback must not hold up other models.
  for (Task* worker : workers_) worker->deliver();
}

/// What came from a cache is offered too, since its files may have gone, and must count as used.
void Scheduler::keep_prompt(Slot& slot) {
  std::vector<size_t>& ends = slot.kept_ends;
  while (slot.is_running() && !ends.empty() && ends.front() <= slot.sequence.cached()) {
    if (!instance_.model().has_changed_files()) {
      instance_.prompt_cache()->keep(slot.sequence, ends.front(), slot.cache_salt, slot.reused);
    }
    slot.reused = std::max(slot.reused, ends.front());
    ends.erase(ends.begin());
  }
}

void Scheduler::note_pass(DraftLedger& ledger, double seconds) const {
  if (std::ranges::any_of(workers_, &Task::is_prefilling)) return ledger.note_mixed_pass();
  size_t rows = 0;
  for (const Work& work : works_) rows += work.count;
  ledger.note_pass(works_.size(), rows, seconds);
}

GenerationReport generate(Instance& instance, GenerationRequest request) {
  GenerationReport result;
  request.on_end = [&result](const GenerationReport& report) { result = report; };
  Scheduler scheduler(instance, Reuse::anywhere);
  scheduler.submit(std::move(request));
  while (scheduler.unfinished() != 0) scheduler.step();
  if (result.failure) std::rethrow_exception(result.failure);
  return result;
}

}  // namespace lacuna
