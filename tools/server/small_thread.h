#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>
#include <system_error>

namespace lacuna {

/// A thread for work that nests little. A usual stack of 8 MiB counts in full against `ulimit -d`
/// and `-v`, and std::thread cannot ask for another. Its destruction waits for it.
class SmallThread {
 public:
  static constexpr size_t kStackBytes = size_t{512} << 10;

  /// `work` must not throw.
  explicit SmallThread(std::function<void()> work) : work_(std::move(work)) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    const int error = pthread_create(&thread_, &attributes, run, this);
    pthread_attr_destroy(&attributes);
    if (error != 0) throw std::system_error(error, std::generic_category());
  }
  SmallThread(const SmallThread&) = delete;
  SmallThread& operator=(const SmallThread&) = delete;
  ~SmallThread() { pthread_join(thread_, nullptr); }

  [[nodiscard]] bool has_ended() const { return has_ended_; }

 private:
  static void* run(void* self) {
    static_cast<SmallThread*>(self)->work_();
    static_cast<SmallThread*>(self)->has_ended_ = true;
    return nullptr;
  }

  std::function<void()> work_;
  std::atomic<bool> has_ended_ = false;
  pthread_t thread_{};
};

}  // namespace lacuna
