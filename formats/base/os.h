// All that the library asks of the operating system.
//
// os_windows.cpp answers for Windows. On every other system, os_posix.cpp has the files, the pages
// and the threads, and one more file has the rest: os_linux.cpp (which serves Android too),
// os_macos.cpp, or else os_generic.cpp.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "formats/base/bytes.h"
#include "formats/base/descriptor.h"

namespace lacuna::os {

using Path = std::filesystem::path;

// ---- Files. What fails leaves its reason in errno. ----

enum class Access {
  read,
  map,     ///< As `read`, but it does not wait for the writer of a named pipe.
  write,   ///< The file must exist.
  create,  ///< The file must not exist.
  append,
  lock
};

/// Others may rename or remove the file while it is open.
Descriptor open_file(const Path& path, Access access);

/// 0 at the end of the file, and -1 for a failure.
ptrdiff_t read_some(int descriptor, void* data, size_t size);
bool write_all(const Descriptor& file, Bytes bytes);
/// Waits until the disk has what was written.
bool sync(const Descriptor& file);

struct FileStatus {
  bool is_regular;
  uint64_t device;
  uint64_t inode;
  uint64_t links;
  uint64_t size;
  int64_t changed;  ///< When anything about it last changed, which no program can set back.
};
std::optional<FileStatus> status_of(const Descriptor& file);
std::optional<FileStatus> status_of(const Path& path);

/// When it was last written, as finely as the system knows. INT64_MIN if there is no such file.
int64_t write_time(const Path& path);
/// The least step between files' times that is kept everywhere: FAT keeps only even seconds.
using FileTimeStep = std::chrono::duration<int64_t, std::ratio<2>>;

/// A symbolic link, or a junction on Windows.
bool is_link(const Path& path);

/// Gives a file the permissions of the one that it will replace, where it can.
void copy_permissions(const Path& from, const Descriptor& to);

/// Only its owner may read it. On Windows, a file has the rights of its folder.
void make_private(const Descriptor& file);

/// Keeps others from locking the file until it is closed. False if another holds it, and `waits`
/// is not set. On a file system without locks, this succeeds.
bool lock_file(const Descriptor& file, bool waits);

/// A new file that vanishes if the process dies, until `keep_file` gives it the same path for good.
/// Not open where that cannot be had.
Descriptor open_vanishing_file(const Path& path);
bool keep_file(const Descriptor& vanishing, const Path& path);

// A file that these replace or remove may be mapped. Its readers keep the old bytes.
bool replace_file(const Path& from, const Path& to);
bool remove_file(const Path& path);

// ---- Pages. Null is a failure, with its reason in errno. ----

/// Zeroed, and in no memory until they are touched.
void* allocate_pages(size_t size);
/// Read-only. Only the pages that are touched are fetched.
void* map_file(const Descriptor& file, size_t size);
/// For both kinds.
void free_pages(void* address, size_t size);

/// Of a mapped file.
void expect_full_read(void* address, size_t size);
/// Takes a mapped file's pages out of this process until they are next read.
void release_pages(void* address, size_t size);

/// A hint. Streaming through small pages costs a TLB miss every 4 KiB.
void prefer_huge_pages(void* address, size_t size);

/// For a program, not a library. Else glibc keeps freed blocks for each thread that had them.
void return_large_blocks();
/// Likewise. Gives the system the small blocks that are free, as after a model has gone.
void return_free_memory();

// ---- Threads ----

/// The threads that `start` starts leave the host's signals to the host's threads.
void without_signals(const std::function<void()>& start);

/// How many forks lie between the first caller's process and this one.
unsigned fork_count();

// ---- What C libraries name differently ----

unsigned process_id();
std::tm local_time(std::time_t time);
/// As `text.find(wanted)`, but in linear time.
size_t find_bytes(std::string_view text, std::string_view wanted);

// ---- The machine ----

struct ArmFeatures {
  bool neon = false;  ///< On 32-bit ARM: NEON with VFPv4.
  bool dot_product = false;
  bool int8_matrices = false;
};
ArmFeatures arm_features();

// `root` is where Linux has /proc and /sys; tests give a tree of their own.

/// The threads worth running: the physical cores that this process may use, without the little
/// ones, within its cgroup's quota.
size_t useful_threads(const Path& root = "/");

/// The board's name, or else the CPU's. Empty if the system tells neither.
std::string machine_name(const Path& root = "/");

/// The bytes that this process can still keep in memory, mapped files included: the smallest of the
/// system's free memory and what its cgroups' limits leave.
std::optional<uint64_t> free_memory(const Path& root = "/");

/// The bytes of private memory that it can still take: its ulimits count too.
std::optional<uint64_t> available_memory(const Path& root = "/");

}  // namespace lacuna::os
