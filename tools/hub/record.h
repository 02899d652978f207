// What a finished download consists of, so that later damage to it is seen without the hub.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace lacuna {

struct RecordedFile {
  uint64_t size = 0;
  std::string checksum = {};

  static RecordedFile of(const std::filesystem::path& path);
  bool operator==(const RecordedFile&) const = default;
};

struct DownloadRecord {
  std::string commit = {};  ///< Empty if the hub named none.
  std::map<std::string, RecordedFile> files = {};

  /// The first release checked nothing, and left its record empty.
  [[nodiscard]] bool is_checked() const { return !files.empty(); }
};

/// The file whose presence says that the download in `folder` was finished.
std::filesystem::path record_file(const std::filesystem::path& folder);

/// None if there is no such file, or it is damaged.
std::optional<DownloadRecord> read_record(const std::filesystem::path& folder);
bool is_unchecked_download(const std::filesystem::path& folder);
void write_record(const DownloadRecord& record, const std::filesystem::path& folder);

/// The first file that is missing or changed. Only a full check reads those that are older than
/// the record.
std::optional<std::string> find_damage(const DownloadRecord& record,
                                       const std::filesystem::path& folder, bool full_check);

/// Throws if `folder` is a download, and a full check finds damage.
void expect_as_downloaded(const std::filesystem::path& folder);

}  // namespace lacuna
