#pragma once

#include <future>
#include <list>
#include <mutex>

#include "engine/cache/prompt_file.h"
#include "formats/base/reporter.h"

namespace lacuna {

/// Writes the prompt cache's files on other threads, so that answers need not wait for a slow card,
/// and keeps their folder within a size. One caller at a time.
class PromptWriter {
 public:
  struct Item {
    PromptFile file;
    ByteStream pages;
    /// If so, a file that is there is checked, since it was of no use.
    bool was_computed;
  };

  /// A `limit` of 0 is 4 GiB, or a quarter of the disk's room if that is less.
  PromptWriter(std::filesystem::path folder, uint64_t limit, Warn warn);
  PromptWriter(const PromptWriter&) = delete;
  PromptWriter& operator=(const PromptWriter&) = delete;
  ~PromptWriter();

  /// Writes those files of one prompt that are missing, and marks all as used. The items end on the
  /// caller's thread.
  void write(std::vector<Item> items);
  /// Ends the items that are written.
  void collect();
  /// Warns of the first failure among those, once. Its end does so too.
  void report();
  /// Waits for all. False if there were none.
  bool finish();

 private:
  struct Job {
    std::vector<Item> items;
    std::future<void> done = {};
  };

  void run(const std::vector<Item>& items);
  [[nodiscard]] bool make_room(const std::vector<Item>& items, uint64_t bytes);
  void end_first_job();
  [[nodiscard]] bool is_in_forked_child() const;

  std::filesystem::path folder_;
  uint64_t limit_;
  Warn warn_;
  std::string failure_;
  unsigned forks_at_start_;
  std::list<Job> jobs_;
  std::mutex mutex_;  ///< One job runs at a time.
  std::chrono::steady_clock::time_point day_start_ = std::chrono::steady_clock::now();
  uint64_t written_today_ = 0;
};

}  // namespace lacuna
