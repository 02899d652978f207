#include "formats/base/os.h"

#include <mach/mach.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <array>
#include <vector>

#include "formats/base/core_levels.h"

namespace lacuna::os {
namespace {

/// 0 if this version of macOS does not know the name.
uint64_t system_number(const char* name) {
  uint64_t number = 0;  // Most are of 32 bits, and fill the low half.
  size_t size = sizeof number;
  return ::sysctlbyname(name, &number, &size, nullptr, 0) == 0 ? number : 0;
}

std::string system_text(const char* name) {
  std::array<char, 128> text{};
  size_t size = text.size() - 1;
  ::sysctlbyname(name, text.data(), &size, nullptr, 0);
  return text.data();
}

}  // namespace

Descriptor open_vanishing_file(const Path& /*path*/) { return Descriptor(); }

bool keep_file(const Descriptor& /*vanishing*/, const Path& /*path*/) { return false; }

void prefer_huge_pages(void* /*address*/, size_t /*size*/) {}

void return_large_blocks() {}

void return_free_memory() {}

ArmFeatures arm_features() {
  return {.neon = system_number("hw.optional.neon") != 0,
          .dot_product = system_number("hw.optional.arm.FEAT_DotProd") != 0,
          .int8_matrices = system_number("hw.optional.arm.FEAT_I8MM") != 0};
}

size_t useful_threads(const Path& /*root*/) {
  std::vector<CoreLevel> levels;
  while (levels.size() < system_number("hw.nperflevels")) {
    const std::string prefix = "hw.perflevel" + std::to_string(levels.size());
    levels.push_back({system_text((prefix + ".name").c_str()),
                      system_number((prefix + ".physicalcpu").c_str())});
  }
  const uint64_t fast_cores = count_fast_cores(levels);
  return fast_cores != 0 ? fast_cores : std::max<uint64_t>(system_number("hw.physicalcpu"), 1);
}

std::string machine_name(const Path& /*root*/) { return system_text("machdep.cpu.brand_string"); }

std::optional<uint64_t> free_memory(const Path& /*root*/) {
  static const mach_port_t host = ::mach_host_self();
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  vm_size_t page_size = 0;
  if (::host_page_size(host, &page_size) != KERN_SUCCESS ||
      ::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
          KERN_SUCCESS) {
    return std::nullopt;
  }
  // macOS keeps little memory free. Cached files ("external") and purgeable pages give way.
  return (uint64_t{pages.free_count} - pages.speculative_count + pages.external_page_count +
          pages.purgeable_count) *
         page_size;
}

/// macOS does not hold mappings to `ulimit`.
std::optional<uint64_t> available_memory(const Path& root) { return free_memory(root); }

}  // namespace lacuna::os
