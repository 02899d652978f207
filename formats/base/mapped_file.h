#pragma once

#include <filesystem>
#include <optional>

#include "formats/base/pages.h"

namespace lacuna {

/// A whole file, read-only. Where the file system cannot map it, it is read instead.
/// The bytes stay where they are when the object moves.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);

  [[nodiscard]] Bytes bytes() const { return {pages_.data(), pages_.size()}; }

  /// Says that all of the file is about to be read. Until then only the pages that are touched
  /// are fetched, so that reading the headers of a large model does not read its weights.
  void expect_full_read() const;

  /// Takes the pages out of this process until they are next read.
  void release() const;

  /// Throws if the file has been written to since it was mapped. To rename over it is harmless.
  void expect_unchanged() const;

 private:
  struct Version {
    uint64_t device;
    uint64_t inode;
    std::filesystem::file_time_type written;
  };

  [[nodiscard]] std::optional<Version> current_version() const;

  std::filesystem::path path_;
  std::optional<Version> version_;
  bool is_mapped_ = true;
  Pages pages_;
};

/// The message for a file that was written to while it was mapped.
std::string changed_in_use(std::string_view name);

}  // namespace lacuna
