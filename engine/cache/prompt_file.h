// One file of the prompt cache: a header that says all that its pages depend on, the pages, and a
// checksum. It is named after its header, and is taken only if all of that is the same.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/base/checksum.h"

namespace lacuna {

class PromptFile {
 public:
  static constexpr const char* kExtension = ".lacuna-prompt";

  /// The header is `facts` and then `tokens`, which must outlive this.
  PromptFile(const std::filesystem::path& folder, std::string facts, Bytes tokens,
             uint64_t page_bytes);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] uint64_t size() const {
    return facts_.size() + tokens_.size() + page_bytes_ + sizeof(uint64_t);
  }

  /// With the right size.
  [[nodiscard]] bool exists() const;
  /// Whether the file is whole and right. The pages get its bytes; without any, it is only checked.
  [[nodiscard]] bool read(std::span<const std::span<uint8_t>> pages = {}) const;
  /// Whole or not at all, and for its owner only.
  void write(const ByteStream& pages) const;

 private:
  [[nodiscard]] ByteStream header() const;

  std::string facts_;
  Bytes tokens_;
  uint64_t page_bytes_;
  std::filesystem::path path_;
};

/// A file that the prompt cache has made in a folder, or has left unfinished.
struct ListedPromptFile {
  std::filesystem::path path;
  uint64_t size;
  std::filesystem::file_time_type used;
};

/// The one that was used the longest ago comes first.
std::vector<ListedPromptFile> list_prompt_files(const std::filesystem::path& folder);

}  // namespace lacuna
