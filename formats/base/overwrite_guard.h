#pragma once

#include <optional>
#include <string>

#include "formats/base/fault_watch.h"
#include "formats/base/mapped_file.h"

namespace lacuna {

/// Notices that a mapped file has been written over. To rename over it, or to touch it, is
/// harmless. The file's bytes must outlive the guard.
class OverwriteGuard {
 public:
  explicit OverwriteGuard(const MappedFile& file);

  void expect_unchanged() const;
  /// The part of that which asks nothing of the system: no page has failed to be read.
  void expect_readable() const;

 private:
  struct Version {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    int64_t written;
  };

  [[nodiscard]] std::optional<Version> current_version() const;
  [[nodiscard]] std::string take_samples() const;

  std::filesystem::path path_;
  Bytes bytes_;
  FaultWatch watch_;
  std::optional<Version> version_;
  std::string samples_;
};

/// The message for a file that was written to while it was mapped.
std::string changed_in_use(std::string_view name);
/// And for one whose pages cannot be read.
std::string unreadable_in_use(std::string_view name);

}  // namespace lacuna
