#pragma once

#include "formats/archive.h"
#include "formats/base/output_file.h"

namespace lacuna {

/// What the index of a file lists, as its parts are added.
class TbmContents {
 public:
  /// The file gets the first version from 2 on that holds its tensors, unless `newest_version` is
  /// 1: what Tensorbit's specification says, with only flat float tensors.
  explicit TbmContents(int newest_version)
      : newest_version_(newest_version), version_(std::min(newest_version, 2)) {}

  /// Returns what goes before the tensor's sections. Throws if the version cannot hold it.
  std::string add_tensor(const std::string& name, Encoding encoding, size_t rows, size_t cols);
  /// Of the last tensor's sections.
  void set_checksum(uint64_t checksum);
  void add_tokenizer(std::string_view text);
  /// The end of the file: `index` with all that was added, and its length.
  std::string finish(Json index);

  /// Of the file so far.
  [[nodiscard]] uint64_t size() const { return size_; }

 private:
  int newest_version_;
  int version_;
  uint64_t size_ = 0;
  Json::Array tensors_;
  Json tokenizer_;
};

/// Writes a .tbm file, one tensor at a time. It appears at `path` only after `finish`.
class TbmWriter {
 public:
  TbmWriter(const std::filesystem::path& path, int newest_version)
      : file_(path), contents_(newest_version) {}

  /// `sections` are the values, scales and masks, one after the other.
  void add_tensor(const std::string& name, Encoding encoding, size_t rows, size_t cols,
                  Bytes sections);
  void add_tensor(const std::string& name, Encoding encoding, size_t rows, size_t cols,
                  const ByteStream& sections);

  /// Not in version 1: the text of a tokenizer.json.
  void add_tokenizer(std::string_view text);

  /// `index` has the architecture, the config and whatever else; the writer adds what it wrote.
  void finish(Json index);

  [[nodiscard]] uint64_t size() const { return file_.size(); }

 private:
  OutputFile file_;
  TbmContents contents_;
};

}  // namespace lacuna
