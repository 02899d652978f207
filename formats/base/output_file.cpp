#include "formats/base/output_file.h"

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {
namespace {

// Whole, aligned huge pages, so that the page cache can keep the file in them.
constexpr size_t kBufferBytes = size_t{2} << 20;

}  // namespace

OutputFile::OutputFile(const std::filesystem::path& path, Readers readers) : path_(path) {
  buffer_.reserve(kBufferBytes);
  const std::optional<os::FileStatus> old = os::status_of(path);
  if (old && !old->is_regular) {
    file_ = os::open_file(path, os::Access::write);
    check(file_.is_open());
    return;
  }
  if (old && os::is_link(path)) path_ = std::filesystem::canonical(path);

  static std::atomic<unsigned> files_made;
  temporary_ =
      path_.parent_path() / concat(kTemporaryPrefix, os::process_id(), '-', files_made++, ".tmp");
  file_ = os::open_vanishing_file(temporary_);
  staging_ = file_.is_open() ? Staging::vanishing : Staging::named;
  if (staging_ == Staging::named) {
    file_ = os::open_file(temporary_, os::Access::create);
    check(file_.is_open());
  }
  if (readers == Readers::owner) {
    os::make_private(file_);
  } else if (old) {
    os::copy_permissions(path_, file_);  // A private file stays private.
  }
}

OutputFile::~OutputFile() {
  if (staging_ == Staging::named) os::remove_file(temporary_);
}

void OutputFile::write(Bytes bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const Bytes part = bytes.first(std::min(bytes.size(), kBufferBytes - buffer_.size()));
    buffer_.insert(buffer_.end(), part.begin(), part.end());
    bytes = bytes.subspan(part.size());
    if (buffer_.size() == kBufferBytes) flush();
  }
}

void OutputFile::write_zeros(size_t count) { write(std::vector<uint8_t>(count)); }

void OutputFile::commit() {
  flush();
  if (staging_ == Staging::none) return;
  check(os::sync(file_));
  if (staging_ == Staging::vanishing) check(os::keep_file(file_, temporary_));
  staging_ = Staging::named;
  file_ = Descriptor();  // On Windows, an open file keeps most programs from reading it.
  check(os::replace_file(temporary_, path_));
  staging_ = Staging::none;
}

void OutputFile::flush() {
  check(os::write_all(file_, buffer_));
  buffer_.clear();
}

void OutputFile::check(bool succeeded) const {
  if (succeeded) return;
  const int code = errno;
  fail(ErrorKind::io, "cannot write ", path_.string(), ": ", system_message(code));
}

}  // namespace lacuna
