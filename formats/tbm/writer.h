#pragma once

#include "formats/archive.h"
#include "formats/base/output_file.h"

namespace lacuna {

/// Writes a .tbm file, one tensor at a time. It appears at `path` only after `finish`.
class TbmWriter {
 public:
  /// Version 1 is what Tensorbit's specification says, and takes only flat float tensors.
  TbmWriter(const std::filesystem::path& path, int version) : file_(path), version_(version) {}

  /// `sections` are the values, scales and masks, one after the other.
  void add_tensor(const std::string& name, Encoding encoding, size_t rows, size_t cols,
                  Bytes sections);
  void add_tensor(const std::string& name, Encoding encoding, size_t rows, size_t cols,
                  const ByteStream& sections);

  /// Version 2 only: the text of a tokenizer.json.
  void add_tokenizer(std::string_view text);

  /// `index` has the architecture, the config and whatever else; the writer adds what it wrote.
  void finish(Json index);

  [[nodiscard]] uint64_t size() const { return file_.size(); }

 private:
  OutputFile file_;
  int version_;
  Json::Array tensors_;
  Json tokenizer_;
};

}  // namespace lacuna
