#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace lacuna {

struct FreeMemory {
  std::optional<uint64_t> to_take;            ///< As os::available_memory gives it.
  std::optional<uint64_t> to_keep = to_take;  ///< As os::free_memory does: mapped weights count.
};

/// One budget for the instances of a runtime. Each reserves what it needs to finish any one
/// request, so none ever waits for another, and borrows from the rest for more. What is then left
/// may hold *extras*, which only save time, and so give way to all else. Any thread may use it.
class MemoryLedger {
 public:
  /// The bytes of each model's weights, which count once however many instances read them.
  using Weights = std::map<const void*, uint64_t>;

  /// A limit of 0 follows what is free.
  explicit MemoryLedger(uint64_t limit) : limit_(limit) {}

  [[nodiscard]] uint64_t limit() const { return limit_; }
  /// What was free before the present shares were taken. An instance that is fitted to this gets
  /// the context that it would get alone.
  FreeMemory free_without_shares();

  struct Balance {
    uint64_t budget;
    uint64_t taken;
  };
  Balance balance();
  void drop_extras();

  class Share {
   public:
    /// Throws an Error of the kind `no_room` if other shares leave too little.
    Share(MemoryLedger& ledger, Weights weights, uint64_t own_bytes);
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    /// With its weights, whether or not others have them too.
    [[nodiscard]] uint64_t reserved() const;
    /// Borrows so many bytes in all, unless that is more than is left, or than an equal part of
    /// what no one has reserved.
    bool borrow(uint64_t bytes);

    [[nodiscard]] bool has_room_for_extra(uint64_t bytes) const;
    /// Owns it until its room is needed. So its user holds it weakly, but for the time of a pass.
    void keep_extra(std::shared_ptr<void> extra, uint64_t bytes);

   private:
    friend MemoryLedger;

    MemoryLedger& ledger_;
    Weights weights_;
    uint64_t own_bytes_;
    uint64_t borrowed_ = 0;
    std::shared_ptr<void> extra_;
    uint64_t extra_bytes_ = 0;
  };

 private:
  void refresh();
  [[nodiscard]] uint64_t budget() const;
  [[nodiscard]] uint64_t reserved() const;
  [[nodiscard]] uint64_t borrowed() const;
  [[nodiscard]] uint64_t taken() const;
  [[nodiscard]] bool would_exceed_budget(uint64_t bytes) const;
  void release_extras();

  uint64_t limit_;
  std::mutex mutex_;
  FreeMemory free_;
  std::vector<Share*> shares_;
};

}  // namespace lacuna
