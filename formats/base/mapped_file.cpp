#include "formats/base/mapped_file.h"

#include <algorithm>
#include <cerrno>

#include "formats/base/descriptor.h"
#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {
namespace {

Pages read_whole(const Descriptor& file, size_t size) {
  Pages pages = Pages::allocate(size, "a file that cannot be mapped");
  for (size_t done = 0; done < size;) {
    const ptrdiff_t count = os::read_some(file.number(), pages.data() + done, size - done);
    if (count < 0) fail(ErrorKind::io, system_message(errno));
    if (count == 0) fail(ErrorKind::io, "the file shrank while it was read");
    done += static_cast<size_t>(count);
  }
  return pages;
}

[[noreturn]] void fail_for_address_space(uint64_t size) {
  fail(ErrorKind::memory, "its ", size_text(static_cast<double>(size)),
       " do not fit in the address space; ",
       sizeof(void*) == 4 ? "a 32-bit system can map less than 2 GiB: use a 64-bit system"
                          : "raise the limit (ulimit -v)",
       ", or convert the model to a smaller type");
}

Pages map(const std::filesystem::path& path, bool& is_mapped) {
  const Descriptor file = os::open_file(path, os::Access::map);
  const auto status = file.is_open() ? os::status_of(file) : std::nullopt;
  if (!status) fail(ErrorKind::io, system_message(errno));
  if (!status->is_regular) fail(ErrorKind::io, "not a regular file");
  if (status->size == 0) return {};
  if (!std::in_range<ptrdiff_t>(status->size)) fail_for_address_space(status->size);

  const auto size = static_cast<size_t>(status->size);
  void* address = os::map_file(file, size);
  if (address == nullptr && errno == ENOMEM) fail_for_address_space(size);
  is_mapped = address != nullptr;
  if (!is_mapped) return read_whole(file, size);
  return {address, size};
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path)
    : path_(path), pages_(about(path.string(), [&] { return map(path, is_mapped_); })) {}

void MappedFile::release() const {
  if (is_mapped_ && pages_.size() != 0) os::release_pages(pages_.data(), pages_.size());
}

void MappedFile::expect_full_read(std::vector<Bytes> tables) const {
  constexpr size_t kLargestPage = size_t{64} << 10;
  if (!is_mapped_) return;
  const auto offset_of = [this](Bytes table) {
    return reinterpret_cast<uintptr_t>(table.data()) - reinterpret_cast<uintptr_t>(pages_.data());
  };
  std::erase_if(tables, [&](Bytes table) { return offset_of(table) >= pages_.size(); });
  std::ranges::sort(tables, {}, offset_of);
  tables.push_back(bytes().last(0));
  size_t start = 0;
  for (const Bytes table : tables) {
    const size_t end = offset_of(table);
    if (start < end) os::expect_full_read(pages_.data() + start, end - start);
    start = (end + table.size()) / kLargestPage * kLargestPage;
  }
}

}  // namespace lacuna
