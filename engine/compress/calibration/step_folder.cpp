#include "engine/compress/calibration/step_folder.h"

#include "formats/archive.h"
#include "formats/base/error.h"
#include "formats/base/output_file.h"

namespace lacuna {
namespace {

constexpr const char* kExtension = ".lacuna-step";

}  // namespace

StepFolder::StepFolder(const std::filesystem::path& output, const std::string& key, Warn warn)
    : folder_(output.string() + ".work"),
      prefix_(concat(checksum_of(as_bytes(key)), '-')),
      warn_(std::move(warn)) {
  std::error_code error;
  std::filesystem::create_directory(folder_, error);
  if (error) fail(ErrorKind::io, "cannot create ", folder_.string(), ": ", error.message());
}

std::filesystem::path StepFolder::path_of(const std::string& step) const {
  return folder_ / concat(prefix_, step, kExtension);
}

void StepFolder::clear() const {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    // Where files cannot be nameless, a kill leaves the one that was being written.
    const bool is_unfinished =
        entry.path().filename().string().starts_with(OutputFile::kTemporaryPrefix);
    if (is_unfinished || entry.path().extension() == kExtension)
      std::filesystem::remove(entry.path(), ignored);
  }
  remove_if_empty();
}

void StepFolder::remove_if_empty() const {
  std::error_code not_empty;
  std::filesystem::remove(folder_, not_empty);
}

}  // namespace lacuna
