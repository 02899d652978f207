// For a POSIX system that has no file of its own.
#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "formats/base/os.h"

namespace lacuna::os {

Descriptor open_vanishing_file(const Path& /*path*/) { return Descriptor(); }

bool keep_file(const Descriptor& /*vanishing*/, const Path& /*path*/) { return false; }

void prefer_huge_pages(void* /*address*/, size_t /*size*/) {}

void return_large_blocks() {}

void return_free_memory() {}

ArmFeatures arm_features() {
  // With no way to ask, trust what the compiler takes for granted on this system.
  ArmFeatures features;
#ifdef __ARM_NEON
  features.neon = true;
#endif
#ifdef __ARM_FEATURE_DOTPROD
  features.dot_product = true;
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
  features.int8_matrices = true;
#endif
  return features;
}

size_t useful_threads(const Path& /*root*/) {
  return std::max(1U, std::thread::hardware_concurrency());
}

std::string machine_name(const Path& /*root*/) { return ""; }

std::optional<uint64_t> free_memory(const Path& /*root*/) {
  const long pages = ::sysconf(_SC_PHYS_PAGES);
  if (pages <= 0) return std::nullopt;
  return static_cast<uint64_t>(pages) * static_cast<uint64_t>(::sysconf(_SC_PAGESIZE));
}

std::optional<uint64_t> available_memory(const Path& root) {
  std::optional<uint64_t> bytes = free_memory(root);
  if (!bytes) return std::nullopt;
  for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) == 0) bytes = std::min<uint64_t>(*bytes, limit.rlim_cur);
  }
  return bytes;
}

}  // namespace lacuna::os
