#include "formats/base/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {
namespace {

// Whole, aligned huge pages, so that the page cache can keep the file in them.
constexpr size_t kBufferBytes = size_t{2} << 20;

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

}  // namespace

OutputFile::OutputFile(const std::filesystem::path& path) : path_(path) {
  buffer_.reserve(kBufferBytes);
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
    file_ = Descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    check(file_.is_open());
    return;
  }
  if (std::filesystem::exists(status) && std::filesystem::is_symlink(path, ignored)) {
    path_ = std::filesystem::canonical(path);
  }

  static std::atomic<unsigned> files_made;
  temporary_ = folder_of(path_) / concat(kTemporaryPrefix, ::getpid(), '-', files_made++, ".tmp");
  file_ = os::open_nameless_file(folder_of(path_));
  staging_ = file_.is_open() ? Staging::nameless : Staging::named;
  if (staging_ == Staging::named) {
    file_ = Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    check(file_.is_open());
  }
  // A private file stays private. Some file systems have no permissions to set.
  if (std::filesystem::exists(status))
    ::fchmod(file_.number(), static_cast<mode_t>(status.permissions()) & 0777);
}

OutputFile::~OutputFile() {
  if (staging_ == Staging::named) ::unlink(temporary_.c_str());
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
  check(::fsync(file_.number()) == 0);
  if (staging_ == Staging::nameless) check(os::name_file(file_, temporary_));
  staging_ = Staging::named;
  check(::rename(temporary_.c_str(), path_.c_str()) == 0);
  staging_ = Staging::none;

  // Makes the rename durable. Some file systems cannot, and the file is whole either way.
  const Descriptor folder(::open(folder_of(path_).c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.is_open()) ::fsync(folder.number());
}

void OutputFile::flush() {
  for (size_t done = 0; done < buffer_.size();) {
    const ssize_t count = ::write(file_.number(), buffer_.data() + done, buffer_.size() - done);
    if (count < 0 && errno == EINTR) continue;
    check(count >= 0);
    done += static_cast<size_t>(count);
  }
  buffer_.clear();
}

void OutputFile::check(bool succeeded) const {
  if (succeeded) return;
  const int code = errno;
  fail(ErrorKind::io, "cannot write ", path_.string(), ": ", system_message(code));
}

}  // namespace lacuna
