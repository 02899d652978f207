#pragma once

#include <filesystem>
#include <vector>

#include "formats/base/bytes.h"
#include "formats/base/descriptor.h"

namespace lacuna {

/// A file that appears whole or not at all: nothing at `path` changes before `commit`.
/// A device or a pipe, such as /dev/stdout, is written directly.
class OutputFile {
 public:
  static constexpr const char* kTemporaryPrefix = ".lacuna-";

  enum class Readers { as_before, owner };

  explicit OutputFile(const std::filesystem::path& path, Readers readers = Readers::as_before);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(Bytes bytes);
  void write_zeros(size_t count);
  [[nodiscard]] uint64_t size() const { return size_; }

  /// Flushes to the disk, then renames over `path`.
  void commit();

 private:
  enum class Staging { none, vanishing, named };

  void flush();
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Staging staging_ = Staging::none;
  Descriptor file_;
  std::vector<uint8_t> buffer_;
  uint64_t size_ = 0;
};

}  // namespace lacuna
