// All that Lacuna asks of the operating system beyond POSIX. os_linux.cpp answers for Linux;
// os_posix.cpp gives the portable answers.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "formats/base/descriptor.h"

namespace lacuna::os {

/// A file in `folder` that vanishes if the process dies. Not open where that cannot be had.
Descriptor open_nameless_file(const std::filesystem::path& folder);
bool name_file(const Descriptor& nameless, const std::filesystem::path& path);

/// A hint. Streaming through small pages costs a TLB miss every 4 KiB.
void prefer_huge_pages(void* address, size_t size);

/// For a program, not a library. Else glibc keeps large freed blocks for each thread that had them.
void return_large_blocks();

struct ArmFeatures {
  bool neon = false;  ///< On 32-bit ARM: NEON with VFPv4.
  bool dot_product = false;
  bool int8_matrices = false;
};
ArmFeatures arm_features();

// `root` is where /proc and /sys are found; tests give a tree of their own.

/// The threads worth running: the physical cores that this process may use, without the little
/// ones, within its cgroup's quota.
size_t useful_threads(const std::filesystem::path& root = "/");

/// The board's name, or else the CPU's. Empty if the system tells neither.
std::string machine_name(const std::filesystem::path& root = "/");

/// The bytes that this process can still keep in memory, mapped files included: the smallest of the
/// system's free memory and what its cgroups' limits leave.
std::optional<uint64_t> free_memory(const std::filesystem::path& root = "/");

/// The bytes of private memory that it can still take: its ulimits count too.
std::optional<uint64_t> available_memory(const std::filesystem::path& root = "/");

}  // namespace lacuna::os
