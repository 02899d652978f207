#include "engine/cache/prompt_writer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {
namespace {

constexpr uint64_t kUsualLimit = uint64_t{4} << 30;
/// More would mean that prompts come faster than the disk takes them.
constexpr size_t kMostJobs = 8;

}  // namespace

PromptWriter::PromptWriter(std::filesystem::path folder, uint64_t limit, Warn warn)
    : folder_(std::move(folder)),
      limit_(limit),
      warn_(std::move(warn)),
      forks_at_start_(os::fork_count()) {}

PromptWriter::~PromptWriter() {
  // A child has none of the threads, and to end their jobs would wait for them.
  if (is_in_forked_child()) std::ignore = new (std::nothrow) std::list(std::move(jobs_));
  finish();
  report();
}

void PromptWriter::report() {
  if (failure_.empty() || !warn_) return;
  std::exchange(warn_, nullptr)(concat("the prompt is not kept for the next start: ", failure_));
}

bool PromptWriter::is_in_forked_child() const { return os::fork_count() != forks_at_start_; }

void PromptWriter::write(std::vector<Item> items) {
  if (is_in_forked_child() || items.empty() || jobs_.size() == kMostJobs) return;
  std::list<Job> added;
  Job& job = added.emplace_back(Job{std::move(items)});
  // Where no thread can be had, the job waits for `finish`.
  os::without_signals([&] { job.done = std::async([this, &job] { run(job.items); }); });
  jobs_.splice(jobs_.end(), added);
}

void PromptWriter::collect() {
  while (!jobs_.empty() && !is_in_forked_child() &&
         jobs_.front().done.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    end_first_job();
  }
}

bool PromptWriter::finish() {
  if (jobs_.empty() || is_in_forked_child()) return false;
  while (!jobs_.empty()) end_first_job();
  return true;
}

void PromptWriter::end_first_job() {
  std::list<Job> ended;
  ended.splice(ended.end(), jobs_, jobs_.begin());
  try {
    ended.front().done.get();
  } catch (const std::exception& error) {
    if (failure_.empty()) failure_ = error.what();
  }
}

void PromptWriter::run(const std::vector<Item>& items) {
  const std::lock_guard lock(mutex_);
  std::vector<const Item*> missing;
  uint64_t bytes = 0;
  for (const Item& item : items) {
    if (item.was_computed ? item.file.read() : item.file.exists()) continue;
    missing.push_back(&item);
    bytes += item.file.size();
  }
  if (!missing.empty() && !make_room(items, bytes)) return;
  for (const Item* item : missing) item->file.write(item->pages);

  // Their times say when they were used. To set those wears the disk too, so it is done seldom.
  std::error_code ignored;
  auto time = std::filesystem::file_time_type::clock::now();
  const auto used = std::filesystem::last_write_time(items.back().file.path(), ignored);
  const auto stale = time - os::FileTimeStep(std::ssize(items)) - std::chrono::hours(1);
  if (missing.empty() && used > stale) return;
  for (const Item& item : items) {
    // A prompt is to lose its last pages first, since they are of no use without the others.
    std::filesystem::last_write_time(item.file.path(), time -= os::FileTimeStep(1), ignored);
  }
}

/// Removes the files that were used the longest ago, but none of this prompt's.
bool PromptWriter::make_room(const std::vector<Item>& items, uint64_t bytes) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::create_directories(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);
  if (error) fail(ErrorKind::io, "cannot make ", folder_.string(), ": ", error.message());

  std::set<fs::path> own;
  uint64_t own_bytes = 0;
  for (const Item& item : items) {
    own.insert(item.file.path());
    own_bytes += item.file.size();
  }
  std::vector<ListedPromptFile> others = list_prompt_files(folder_);
  std::erase_if(others, [&](const ListedPromptFile& file) { return own.contains(file.path); });
  uint64_t total = own_bytes;
  for (const ListedPromptFile& file : others) total += file.size;
  const uint64_t room = fs::space(folder_, error).available / 4 + (total - bytes) / 4;
  const uint64_t limit = limit_ != 0 ? limit_ : std::min(kUsualLimit, room);
  if (own_bytes > limit) {
    fail(ErrorKind::io, "it takes ", size_text(static_cast<double>(own_bytes)), ", and ",
         folder_.string(), " may hold ", size_text(static_cast<double>(limit)));
  }

  // A system prompt that starts with the time is new in each request, and would wear out a card.
  const auto now = std::chrono::steady_clock::now();
  if (now - day_start_ > std::chrono::hours(24)) {
    day_start_ = now;
    written_today_ = 0;
  }
  if (written_today_ >= std::max(limit, kUsualLimit)) return false;
  written_today_ += bytes;

  for (auto oldest = others.begin(); total > limit; total -= oldest++->size) {
    os::remove_file(oldest->path);
  }
  return true;
}

}  // namespace lacuna
