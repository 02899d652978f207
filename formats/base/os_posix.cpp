#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "formats/base/os.h"

namespace lacuna::os {
namespace {

int flags_for(Access access) {
  switch (access) {
    case Access::read:
      return O_RDONLY;
    case Access::map:
      return O_RDONLY | O_NONBLOCK;
    case Access::write:
      return O_WRONLY;
    case Access::create:
      return O_WRONLY | O_CREAT | O_EXCL;
    case Access::append:
      return O_WRONLY | O_CREAT | O_APPEND;
    case Access::lock:
      break;
  }
  return O_RDWR | O_CREAT;
}

FileStatus portable_status(const struct stat& status) {
  return {.is_regular = S_ISREG(status.st_mode),
          .device = static_cast<uint64_t>(status.st_dev),
          .inode = status.st_ino,
          .links = status.st_nlink,
          .size = static_cast<uint64_t>(status.st_size),
          .changed = status.st_ctime};
}

void* or_null(void* mapping) { return mapping == MAP_FAILED ? nullptr : mapping; }

}  // namespace

Descriptor open_file(const Path& path, Access access) {
  return Descriptor(::open(path.c_str(), flags_for(access) | O_CLOEXEC, 0666));
}

ptrdiff_t read_some(int descriptor, void* data, size_t size) {
  for (;;) {
    const ssize_t count = ::read(descriptor, data, size);
    if (count >= 0 || errno != EINTR) return count;
  }
}

bool write_all(const Descriptor& file, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.number(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
  return true;
}

bool sync(const Descriptor& file) { return ::fsync(file.number()) == 0; }

std::optional<FileStatus> status_of(const Descriptor& file) {
  struct stat status {};
  if (::fstat(file.number(), &status) != 0) return std::nullopt;
  return portable_status(status);
}

std::optional<FileStatus> status_of(const Path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return portable_status(status);
}

int64_t write_time(const Path& path) {
  std::error_code error;
  const auto time = std::filesystem::last_write_time(path, error);
  return error ? INT64_MIN : static_cast<int64_t>(time.time_since_epoch().count());
}

bool is_link(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_symlink(path, ignored);
}

void copy_permissions(const Path& from, const Descriptor& to) {
  struct stat status {};
  if (::stat(from.c_str(), &status) == 0) ::fchmod(to.number(), status.st_mode & 0777);
}

void make_private(const Descriptor& file) { ::fchmod(file.number(), 0600); }

bool lock_file(const Descriptor& file, bool waits) {
  return ::flock(file.number(), waits ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool replace_file(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) return false;
  // Makes the rename durable. Some file systems cannot, and the file is whole either way.
  const Descriptor folder = open_file(to.parent_path() / ".", Access::read);
  if (folder.is_open()) sync(folder);
  return true;
}

bool remove_file(const Path& path) { return ::unlink(path.c_str()) == 0; }

void* allocate_pages(size_t size) {
  return or_null(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void* map_file(const Descriptor& file, size_t size) {
  void* address = or_null(::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0));
  if (address != nullptr) ::madvise(address, size, MADV_RANDOM);
  return address;
}

void free_pages(void* address, size_t size) { ::munmap(address, size); }

void expect_full_read(void* address, size_t size) {
  // Not SEQUENTIAL: that drops pages behind the reader, and every token reads them again.
  ::madvise(address, size, MADV_NORMAL);
  prefer_huge_pages(address, size);
}

void release_pages(void* address, size_t size) { ::madvise(address, size, MADV_DONTNEED); }

void without_signals(const std::function<void()>& start) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
  ::pthread_sigmask(SIG_BLOCK, &all, &previous);
  start();
  ::pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

unsigned fork_count() {
  static std::atomic<unsigned> count = 0;
  [[maybe_unused]] static const int status = ::pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

unsigned process_id() { return static_cast<unsigned>(::getpid()); }

std::tm local_time(std::time_t time) {
  std::tm local{};
  ::localtime_r(&time, &local);
  return local;
}

size_t find_bytes(std::string_view text, std::string_view wanted) {
  if (wanted.empty()) return 0;  // macOS finds no empty text.
  const void* found = ::memmem(text.data(), text.size(), wanted.data(), wanted.size());
  return found == nullptr ? std::string_view::npos
                          : static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

}  // namespace lacuna::os
