#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <tuple>
#include <vector>

#include "formats/base/ascii.h"
#include "formats/base/os.h"

namespace lacuna::os {
namespace {

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
/// The calls count in 32 bits.
constexpr size_t kMostBytesAtOnce = size_t{1} << 30;

/// Leaves the reason for a failure in errno.
bool succeeds(bool result) {
  if (result) return true;
  const auto code = static_cast<int>(::GetLastError());
  const std::error_condition reason = std::system_category().default_error_condition(code);
  errno = reason.category() == std::generic_category() ? reason.value() : EIO;
  if (code == ERROR_SHARING_VIOLATION || code == ERROR_USER_MAPPED_FILE) errno = EBUSY;
  if (code == ERROR_DISK_FULL) errno = ENOSPC;
  return false;
}

HANDLE handle_of(int descriptor) {
  return reinterpret_cast<HANDLE>(::_get_osfhandle(descriptor));  // NOLINT(*-no-int-to-ptr)
}

Descriptor open_handle(const Path& path, DWORD rights, DWORD creation, DWORD flags = 0) {
  HANDLE handle = ::CreateFileW(path.c_str(), rights, kShareAll, nullptr, creation, flags, nullptr);
  if (!succeeds(handle != INVALID_HANDLE_VALUE)) return Descriptor();
  return Descriptor(::_open_osfhandle(reinterpret_cast<intptr_t>(handle), _O_NOINHERIT));
}

/// For a folder too.
Descriptor open_to_ask(const Path& path, DWORD flags = 0) {
  return open_handle(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags);
}

template <class Answer>
std::optional<Answer> ask(const Descriptor& file, FILE_INFO_BY_HANDLE_CLASS question) {
  Answer answer{};
  if (file.is_open() &&
      ::GetFileInformationByHandleEx(handle_of(file.number()), question, &answer, sizeof answer)) {
    return answer;
  }
  return std::nullopt;
}

bool set_to_vanish(const Descriptor& file, bool vanishes) {
  FILE_DISPOSITION_INFO disposition{static_cast<BOOLEAN>(vanishes)};
  return succeeds(::SetFileInformationByHandle(handle_of(file.number()), FileDispositionInfo,
                                               &disposition, sizeof disposition) != 0);
}

bool move_file(const Path& from, const Path& to) {
  return succeeds(::MoveFileExW(from.c_str(), to.c_str(),
                                MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) != 0);
}

bool is_folder(const Path& path) {
  const DWORD attributes = ::GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
}

bool replace_at_once(const Path& from, const Path& to) {
  if (move_file(from, to)) return true;
  // A file that is mapped cannot be replaced, but it can be moved aside.
  const Path aside = Path(from) += ".old";
  if ((errno != EACCES && errno != EBUSY) || is_folder(to) || !move_file(to, aside)) return false;
  if (move_file(from, to)) {
    remove_file(aside);
    return true;
  }
  const int reason = errno;
  move_file(aside, to);
  errno = reason;
  return false;
}

uint64_t join(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

std::optional<MEMORYSTATUSEX> memory_status() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  return ::GlobalMemoryStatusEx(&status) != 0 ? std::optional(status) : std::nullopt;
}

}  // namespace

Descriptor open_file(const Path& path, Access access) {
  if (is_folder(path)) {
    errno = EISDIR;  // Windows would say that access is denied.
    return Descriptor();
  }
  switch (access) {
    case Access::read:
    case Access::map:
      return open_handle(path, GENERIC_READ, OPEN_EXISTING);
    case Access::write:
      return open_handle(path, GENERIC_WRITE, OPEN_EXISTING);
    case Access::create:
      return open_handle(path, GENERIC_WRITE, CREATE_NEW);
    case Access::append:
      return open_handle(path, FILE_GENERIC_WRITE & ~DWORD{FILE_WRITE_DATA}, OPEN_ALWAYS);
    case Access::lock:
      break;
  }
  return open_handle(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS);
}

ptrdiff_t read_some(int descriptor, void* data, size_t size) {
  DWORD count = 0;
  const auto wanted = static_cast<DWORD>(std::min(size, kMostBytesAtOnce));
  // A pipe ends with an error.
  return succeeds(::ReadFile(handle_of(descriptor), data, wanted, &count, nullptr) != 0 ||
                  ::GetLastError() == ERROR_BROKEN_PIPE)
             ? ptrdiff_t{count}
             : -1;
}

bool write_all(const Descriptor& file, Bytes bytes) {
  for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
    const auto size = static_cast<DWORD>(std::min(bytes.size(), kMostBytesAtOnce));
    if (!succeeds(::WriteFile(handle_of(file.number()), bytes.data(), size, &count, nullptr) != 0))
      return false;
  }
  return true;
}

bool sync(const Descriptor& file) {
  return succeeds(::FlushFileBuffers(handle_of(file.number())) != 0);
}

std::optional<FileStatus> status_of(const Descriptor& file) {
  HANDLE handle = handle_of(file.number());
  if (::GetFileType(handle) != FILE_TYPE_DISK) return FileStatus{};
  BY_HANDLE_FILE_INFORMATION facts{};
  if (!succeeds(::GetFileInformationByHandle(handle, &facts) != 0)) return std::nullopt;
  const auto times = ask<FILE_BASIC_INFO>(file, FileBasicInfo);
  return FileStatus{.is_regular = (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0,
                    .device = facts.dwVolumeSerialNumber,
                    .inode = join(facts.nFileIndexHigh, facts.nFileIndexLow),
                    .links = facts.nNumberOfLinks,
                    .size = join(facts.nFileSizeHigh, facts.nFileSizeLow),
                    .changed = times ? times->ChangeTime.QuadPart : 0};
}

std::optional<FileStatus> status_of(const Path& path) {
  const Descriptor file = open_to_ask(path);
  return file.is_open() ? status_of(file) : std::nullopt;
}

int64_t write_time(const Path& path) {
  const auto times = ask<FILE_BASIC_INFO>(open_to_ask(path), FileBasicInfo);
  return times ? times->LastWriteTime.QuadPart : INT64_MIN;
}

bool is_link(const Path& path) {
  const auto tag = ask<FILE_ATTRIBUTE_TAG_INFO>(open_to_ask(path, FILE_FLAG_OPEN_REPARSE_POINT),
                                                FileAttributeTagInfo);
  // The other reparse points are files in their own right, such as OneDrive's.
  return tag && (tag->FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
         IsReparseTagNameSurrogate(tag->ReparseTag) != 0;
}

/// A new file has the permissions of its folder.
void copy_permissions(const Path& /*from*/, const Descriptor& /*to*/) {}

void make_private(const Descriptor& /*file*/) {}

bool lock_file(const Descriptor& file, bool waits) {
  OVERLAPPED start{};
  const DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | (waits ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  return ::LockFileEx(handle_of(file.number()), flags, 0, 1, 0, &start) != 0 ||
         ::GetLastError() != ERROR_LOCK_VIOLATION;
}

Descriptor open_vanishing_file(const Path& path) {
  Descriptor file = open_handle(path, GENERIC_WRITE | DELETE, CREATE_NEW);
  if (file.is_open()) set_to_vanish(file, true);
  return file;
}

bool keep_file(const Descriptor& vanishing, const Path& /*path*/) {
  return set_to_vanish(vanishing, false);
}

bool replace_file(const Path& from, const Path& to) {
  // A virus scanner or the indexer holds a file for a moment after it was written.
  for (DWORD milliseconds = 10; !replace_at_once(from, to); milliseconds *= 2) {
    if (errno != EBUSY || milliseconds > 1500) return false;
    ::Sleep(milliseconds);
  }
  return true;
}

bool remove_file(const Path& path) {
  // DeleteFile refuses a file that is mapped.
  return open_handle(path, DELETE, OPEN_EXISTING,
                     FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT)
      .is_open();
}

void* allocate_pages(size_t size) {
  void* address = ::VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  return succeeds(address != nullptr) ? address : nullptr;
}

void* map_file(const Descriptor& file, size_t size) {
  HANDLE section =
      ::CreateFileMappingW(handle_of(file.number()), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!succeeds(section != nullptr)) return nullptr;
  void* address = ::MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
  succeeds(address != nullptr);
  ::CloseHandle(section);
  return address;
}

void free_pages(void* address, size_t /*size*/) {
  if (::UnmapViewOfFile(address) == 0) ::VirtualFree(address, 0, MEM_RELEASE);
}

void expect_full_read(void* address, size_t size) {
  // Else each fault would fetch only a few pages.
  WIN32_MEMORY_RANGE_ENTRY range{address, size};
  ::PrefetchVirtualMemory(::GetCurrentProcess(), 1, &range, 0);
}

/// To unlock pages that are not locked takes them out of the working set.
void release_pages(void* address, size_t size) { ::VirtualUnlock(address, size); }

/// They need a privilege that users do not have.
void prefer_huge_pages(void* /*address*/, size_t /*size*/) {}

void return_large_blocks() {}

void return_free_memory() {}

void without_signals(const std::function<void()>& start) { start(); }

unsigned fork_count() { return 0; }

unsigned process_id() { return ::GetCurrentProcessId(); }

std::tm local_time(std::time_t time) {
  std::tm local{};
  std::ignore = ::localtime_s(&local, &time);
  return local;
}

size_t find_bytes(std::string_view text, std::string_view wanted) {
  if (wanted.size() < 16) return text.find(wanted);  // Quicker than to make the searcher's tables.
  const auto* found = std::search(text.begin(), text.end(),
                                  std::boyer_moore_searcher(wanted.begin(), wanted.end()));
  return found == text.end() ? std::string_view::npos : static_cast<size_t>(found - text.begin());
}

ArmFeatures arm_features() { return {}; }

/// x86's efficiency cores have over half the speed of the others, so they count, as on Linux.
size_t useful_threads(const Path& /*root*/) {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &all);
  DWORD bytes = 0;
  ::GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof parts[0]);
  ::GetLogicalProcessorInformation(parts.data(), &bytes);
  const auto cores = std::ranges::count_if(parts, [allowed](const auto& part) {
    return part.Relationship == RelationProcessorCore &&
           (allowed == 0 || (part.ProcessorMask & allowed) != 0);
  });
  return std::max<size_t>(static_cast<size_t>(cores), 1);
}

std::string machine_name(const Path& /*root*/) {
  std::array<char, 128> name{};
  DWORD size = name.size() - 1;
  ::RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                 "ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(), &size);
  return std::string(trimmed(name.data()));
}

std::optional<uint64_t> free_memory(const Path& /*root*/) {
  const auto status = memory_status();
  return status ? std::optional(status->ullAvailPhys) : std::nullopt;
}

std::optional<uint64_t> available_memory(const Path& /*root*/) {
  // Windows promises no more pages than the memory and the page file hold, touched or not.
  const auto status = memory_status();
  return status ? std::optional(std::min(status->ullAvailPhys, status->ullAvailPageFile))
                : std::nullopt;
}

}  // namespace lacuna::os
