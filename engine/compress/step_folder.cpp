#include "engine/compress/step_folder.h"

#include "formats/archive.h"
#include "formats/base/error.h"
#include "formats/base/output_file.h"

namespace lacuna {
namespace {

constexpr const char* kExtension = ".lacuna-step";

}  // namespace

void StepFolder::open(const std::filesystem::path& output, const std::string& key,
                      const Reporter& reporter) {
  const std::filesystem::path folder = std::filesystem::path(output) += ".work";
  lock_.emplace(folder, FolderLock::Parents::foreign, reporter.note);
  folder_ = folder;
  prefix_ = concat(checksum_of(as_bytes(key)), '-');
  warn_ = reporter.warn;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, error)) {
    if (!entry.path().filename().string().starts_with(prefix_)) continue;
    return reporter.note("Continuing the interrupted conversion");
  }
}

std::filesystem::path StepFolder::path_of(const std::string& step) const {
  return folder_ / concat(prefix_, step, kExtension);
}

void StepFolder::clear() const {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    // On some systems, a kill leaves the one that was being written.
    const bool is_unfinished =
        entry.path().filename().string().starts_with(OutputFile::kTemporaryPrefix);
    if (is_unfinished || entry.path().extension() == kExtension)
      std::filesystem::remove(entry.path(), ignored);
  }
}

}  // namespace lacuna
