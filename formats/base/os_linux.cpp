// Linux and Android.
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#ifdef __aarch64__
#include <asm/hwcap.h>
#endif

#include <algorithm>
#include <charconv>
#include <map>
#include <vector>

#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/rounding.h"
#include "formats/base/text_file.h"

namespace lacuna::os {
namespace {

#ifdef __ANDROID__
constexpr bool kIsAndroid = true;
#else
constexpr bool kIsAndroid = false;
#endif

std::string contents(const Path& path) {
  const Descriptor file = open_file(path, Access::read);
  try {
    return file.is_open() ? read_text(file.number()) : "";
  } catch (const Error&) {
    return "";  // some files of /sys open, but cannot be read on this hardware
  }
}

/// The number that follows `label` in `text`. Nothing for "max", "-1" or a missing label.
std::optional<uint64_t> number_in(std::string_view text, std::string_view label = "") {
  size_t start = text.find(label);
  if (start != std::string_view::npos) start = text.find_first_not_of(" \t", start + label.size());
  if (start == std::string_view::npos) return std::nullopt;
  uint64_t number = 0;
  const auto result = std::from_chars(text.data() + start, text.data() + text.size(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

/// For the files of /proc that count in KiB.
std::optional<uint64_t> bytes_in(std::string_view text, std::string_view label) {
  const std::optional<uint64_t> kibibytes = number_in(text, label);
  return kibibytes ? std::optional(*kibibytes << 10) : std::nullopt;
}

void lower_to_rest(std::optional<uint64_t>& least, std::optional<uint64_t> limit,
                   std::optional<uint64_t> used) {
  if (!limit) return;
  least = std::min(least.value_or(UINT64_MAX), *limit - std::min(*limit, used.value_or(0)));
}

/// This process's cgroup folders and their parents, whose limits all apply.
std::vector<Path> cgroup_folders(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  const std::string listing = contents(root / "proc/self/cgroup");
  for (size_t start = 0, end = 0; start < listing.size(); start = end + 1) {
    end = std::min(listing.find('\n', start), listing.size());
    const std::string line = listing.substr(start, end - start);  // "id:controllers:path"
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);  // none in v2
    if (!controllers.empty() &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    Path folder = root / "sys/fs/cgroup" / controllers;
    folders.push_back(folder);
    for (const Path& part : Path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folder /= part);
    }
  }
  return folders;
}

uint64_t cgroup_cpu_limit(const Path& root) {
  uint64_t limit = CPU_SETSIZE;
  for (const Path& folder : cgroup_folders(root, "cpu")) {
    std::string quota_and_period = contents(folder / "cpu.max");
    if (quota_and_period.empty()) {
      quota_and_period =
          contents(folder / "cpu.cfs_quota_us") + " " + contents(folder / "cpu.cfs_period_us");
    }
    const auto quota = number_in(quota_and_period);
    const auto period = number_in(quota_and_period, " ");
    if (quota && period > 0U) limit = std::min(limit, divide_up(*quota, *period));
  }
  return limit;
}

/// The relative speed of each physical core that this process may run on.
std::vector<uint64_t> core_capacities(const Path& root) {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return std::vector<uint64_t>(static_cast<size_t>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN))));
  }
  std::map<uint64_t, uint64_t> by_first_sibling;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const Path folder = root / "sys/devices/system/cpu" / concat("cpu", cpu);
    const auto core = number_in(contents(folder / "topology/thread_siblings_list"));
    by_first_sibling[core.value_or(cpu)] = number_in(contents(folder / "cpu_capacity")).value_or(0);
  }
  std::vector<uint64_t> capacities;
  capacities.reserve(by_first_sibling.size());
  for (const auto& [core, capacity] : by_first_sibling) capacities.push_back(capacity);
  return capacities;
}

std::string descriptor_path(const Descriptor& file) {
  return concat("/proc/self/fd/", file.number());
}

}  // namespace

Descriptor open_vanishing_file(const Path& path) {
  if (kIsAndroid) return Descriptor();  // It forbids apps the hard link that would keep the file.
  const Path folder = path.parent_path() / ".";
  Descriptor file(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  const bool can_be_named = file.is_open() && ::access(descriptor_path(file).c_str(), F_OK) == 0;
  return can_be_named ? std::move(file) : Descriptor();
}

bool keep_file(const Descriptor& vanishing, const Path& path) {
  return ::linkat(AT_FDCWD, descriptor_path(vanishing).c_str(), AT_FDCWD, path.c_str(),
                  AT_SYMLINK_FOLLOW) == 0;
}

void prefer_huge_pages(void* address, size_t size) { ::madvise(address, size, MADV_HUGEPAGE); }

void return_large_blocks() {
#ifdef M_MMAP_THRESHOLD
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
  // A thread's own arena never gives back what counts against `ulimit -d`.
  ::mallopt(M_ARENA_MAX, 1);
#endif
}

void return_free_memory() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

ArmFeatures arm_features() {
#if defined(__aarch64__)
  const unsigned long flags = ::getauxval(AT_HWCAP);
  return {.neon = (flags & HWCAP_ASIMD) != 0,
          .dot_product = (flags & HWCAP_ASIMDDP) != 0,
          .int8_matrices = (::getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
#elif defined(__arm__)
  constexpr unsigned long kNeeded = HWCAP_ARM_NEON | HWCAP_ARM_VFPv4;
  return {.neon = (::getauxval(AT_HWCAP) & kNeeded) == kNeeded};
#else
  return {};
#endif
}

size_t useful_threads(const Path& root) {
  const std::vector<uint64_t> capacities = core_capacities(root);
  const uint64_t fastest = *std::ranges::max_element(capacities);
  // Every step ends at a barrier, where a core under half the speed holds the others up.
  const auto big_cores = std::ranges::count_if(
      capacities, [fastest](uint64_t capacity) { return 2 * capacity >= fastest; });
  return static_cast<size_t>(
      std::clamp<uint64_t>(cgroup_cpu_limit(root), 1, static_cast<uint64_t>(big_cores)));
}

std::string machine_name(const Path& root) {
  const std::string board = contents(root / "proc/device-tree/model");
  if (!board.empty()) return board.substr(0, board.find('\0'));
  const std::string cpus = contents(root / "proc/cpuinfo");
  const size_t colon = cpus.find(": ", cpus.find("model name"));
  if (colon == std::string::npos) return "";
  return cpus.substr(colon + 2, cpus.find('\n', colon) - colon - 2);
}

std::optional<uint64_t> free_memory(const Path& root) {
  std::optional<uint64_t> least = bytes_in(contents(root / "proc/meminfo"), "MemAvailable:");
  for (const Path& folder : cgroup_folders(root, "memory")) {
    // Cached files count toward a cgroup's use too, but give way.
    const std::string use = "\n" + contents(folder / "memory.stat");
    // Past memory.high a process is not killed, but slowed to a crawl.
    for (const auto& [limit, used] : {std::pair("memory.max", "\nanon "),
                                      {"memory.high", "\nanon "},
                                      {"memory.limit_in_bytes", "\ntotal_rss "}}) {
      lower_to_rest(least, number_in(contents(folder / limit)), number_in(use, used));
    }
  }
  return least;
}

std::optional<uint64_t> available_memory(const Path& root) {
  std::optional<uint64_t> least = free_memory(root);
  const std::string status = contents(root / "proc/self/status");
  for (const auto& [resource, label] :
       {std::pair(RLIMIT_DATA, "VmData:"), {RLIMIT_AS, "VmSize:"}}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
      lower_to_rest(least, limit.rlim_cur, bytes_in(status, label));
    }
  }
  return least;
}

}  // namespace lacuna::os
