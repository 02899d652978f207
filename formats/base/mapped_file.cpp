#include "formats/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "formats/base/descriptor.h"
#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {
namespace {

Pages read_whole(const Descriptor& file, size_t size) {
  Pages pages = Pages::allocate(size, "a file that cannot be mapped");
  for (size_t done = 0; done < size;) {
    const ssize_t count = ::read(file.number(), pages.data() + done, size - done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(ErrorKind::io, system_message(errno));
    if (count == 0) fail(ErrorKind::io, "the file shrank while it was read");
    done += static_cast<size_t>(count);
  }
  return pages;
}

[[noreturn]] void fail_for_address_space(off_t size) {
  fail(ErrorKind::memory, "its ", size_text(static_cast<double>(size)),
       " do not fit in the address space; ",
       sizeof(void*) == 4 ? "a 32-bit system can map less than 2 GiB: use a 64-bit system"
                          : "raise the limit (ulimit -v)",
       ", or convert the model to a smaller type");
}

Pages map(const std::filesystem::path& path, bool& is_mapped) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file.is_open() || ::fstat(file.number(), &status) != 0) {
    fail(ErrorKind::io, system_message(errno));
  }
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::io, "not a regular file");
  if (status.st_size == 0) return {};
  if (!std::in_range<ptrdiff_t>(status.st_size)) fail_for_address_space(status.st_size);

  const auto size = static_cast<size_t>(status.st_size);
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED && errno == ENOMEM) fail_for_address_space(status.st_size);
  is_mapped = address != MAP_FAILED;
  if (!is_mapped) return read_whole(file, size);
  ::posix_madvise(address, size, POSIX_MADV_RANDOM);
  return {address, size};
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path)
    : path_(path), pages_(about(path.string(), [&] { return map(path, is_mapped_); })) {}

void MappedFile::release() const {
  if (is_mapped_ && pages_.size() != 0) ::madvise(pages_.data(), pages_.size(), MADV_DONTNEED);
}

void MappedFile::expect_full_read() const {
  if (!is_mapped_ || pages_.size() == 0) return;
  // Not SEQUENTIAL: that drops pages behind the reader, and every token reads them again.
  ::posix_madvise(pages_.data(), pages_.size(), POSIX_MADV_NORMAL);
  os::prefer_huge_pages(pages_.data(), pages_.size());
}

}  // namespace lacuna
