#pragma once

#include <filesystem>

#include "formats/base/descriptor.h"
#include "formats/base/reporter.h"

namespace lacuna {

/// Makes a folder, and keeps other processes from working in it. If it ends up empty, it goes
/// again.
class FolderLock {
 public:
  static constexpr const char* kFile = ".lock";

  /// For a folder within one that Lacuna does not own, the parents are neither made nor removed.
  enum class Parents { foreign, own };

  /// Waits for another process that holds it, and says so through `note`.
  FolderLock(std::filesystem::path folder, Parents parents, const Warn& note);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  std::filesystem::path folder_;
  Parents parents_;
  Descriptor file_;
};

}  // namespace lacuna
