#include "formats/base/overwrite_guard.h"

#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {

OverwriteGuard::OverwriteGuard(const MappedFile& file)
    : bytes_(file.bytes()), watch_(file.is_mapped() ? bytes_ : Bytes()) {
  if (!file.is_mapped()) return;
  std::error_code ignored;
  path_ = std::filesystem::absolute(file.path(), ignored);
  version_ = current_version();
  samples_ = take_samples();
}

std::optional<OverwriteGuard::Version> OverwriteGuard::current_version() const {
  const std::optional<os::FileStatus> status = os::status_of(path_);
  if (!status) return std::nullopt;
  return Version{status->device, status->inode, status->size, os::write_time(path_)};
}

/// To hash all would read gigabytes at every start. The ends have the index, and its checksums.
std::string OverwriteGuard::take_samples() const {
  constexpr uint64_t kGaps = 64;
  const size_t size = std::min<size_t>(256, bytes_.size());
  std::string samples;
  for (uint64_t gap = 0; gap <= kGaps; ++gap) {
    const auto start = static_cast<size_t>((bytes_.size() - size) * gap / kGaps);
    samples += as_text(bytes_.subspan(start, size));
  }
  return samples;
}

void OverwriteGuard::expect_readable() const {
  if (watch_.has_faulted()) fail(ErrorKind::io, unreadable_in_use(path_.string()));
}

void OverwriteGuard::expect_unchanged() const {
  expect_readable();
  const std::optional<Version> now = version_ ? current_version() : std::nullopt;
  if (!version_ || !now || now->device != version_->device || now->inode != version_->inode) return;
  if (now->size == version_->size &&
      (now->written == version_->written || take_samples() == samples_)) {
    return;
  }
  fail(ErrorKind::io, changed_in_use(path_.string()));
}

std::string changed_in_use(std::string_view name) {
  return concat(name, " was changed while it was in use; start again, and next time rename the ",
                "new file over the old one (mv), rather than write into it (cp)");
}

std::string unreadable_in_use(std::string_view name) {
  return changed_in_use(name) + "; or else its disk has failed";
}

}  // namespace lacuna
