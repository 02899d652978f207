#include "tools/hub/record.h"

#include "formats/base/error.h"
#include "formats/base/mapped_file.h"
#include "formats/base/os.h"
#include "formats/base/output_file.h"
#include "formats/base/text_file.h"
#include "formats/tbm/checksums.h"

namespace lacuna {

namespace fs = std::filesystem;

RecordedFile RecordedFile::of(const fs::path& path) {
  const MappedFile file(path);
  file.expect_full_read();
  return {file.bytes().size(), checksum_text(file.bytes())};
}

fs::path record_file(const fs::path& folder) { return folder / ".complete"; }

std::optional<DownloadRecord> read_record(const fs::path& folder) try {
  const std::string text = read_text_file(record_file(folder));
  if (text.empty()) return DownloadRecord{};
  const Json json = Json::parse(text);
  DownloadRecord record{.commit = JsonField(json)["commit"].string()};
  for (const JsonField& file : JsonField(json)["files"].items()) {
    record.files[file["name"].string()] = {file["size"].integer(0, INT64_MAX),
                                           file["xxh3"].string()};
  }
  return record;
} catch (const Error&) {
  return std::nullopt;
}

bool is_unchecked_download(const fs::path& folder) {
  const std::optional<DownloadRecord> record = read_record(folder);
  return record && !record->is_checked();
}

void write_record(const DownloadRecord& record, const fs::path& folder) {
  Json::Array files;
  for (const auto& [name, file] : record.files) {
    files.emplace_back(Json::Object{{"name", name}, {"size", file.size}, {"xxh3", file.checksum}});
  }
  OutputFile output(record_file(folder));
  output.write(as_bytes(Json(Json::Object{{"commit", record.commit}, {"files", files}}).dump()));
  output.commit();
}

std::optional<std::string> find_damage(const DownloadRecord& record, const fs::path& folder,
                                       bool full_check) {
  std::error_code error;
  const int64_t recorded_at = os::write_time(record_file(folder));
  for (const auto& [name, file] : record.files) {
    const fs::path path = path_within(folder, name);
    if (fs::file_size(path, error) != file.size) return name;
    if (!full_check && os::write_time(path) < recorded_at) continue;
    if (RecordedFile::of(path) != file) return name;
  }
  return std::nullopt;
}

void expect_as_downloaded(const fs::path& folder) {
  const std::optional<DownloadRecord> record = read_record(folder);
  if (const auto name = record ? find_damage(*record, folder, true) : std::nullopt) {
    fail(ErrorKind::malformed, quote(*name),
         " is not as it was downloaded; `lacuna pull` fetches it again");
  }
}

}  // namespace lacuna
