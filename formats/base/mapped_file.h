#pragma once

#include <filesystem>
#include <vector>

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
  /// That stays so within `tables`, of which only a row here and there is read.
  void expect_full_read(std::vector<Bytes> tables = {}) const;

  /// Takes the pages out of this process until they are next read.
  void release() const;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool is_mapped() const { return is_mapped_; }

 private:
  std::filesystem::path path_;
  bool is_mapped_ = true;
  Pages pages_;
};

}  // namespace lacuna
