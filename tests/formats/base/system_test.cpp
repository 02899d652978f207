#include <fstream>
#include <thread>

#include "formats/base/core_levels.h"
#include "formats/base/mapped_file.h"
#include "formats/base/os.h"
#include "formats/base/output_file.h"
#include "formats/base/overwrite_guard.h"
#include "formats/base/text_file.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

TEST(CoreLevels, AllButTheEfficiencyCoresCount) {
  using Levels = std::vector<os::CoreLevel>;
  EXPECT_EQ(os::count_fast_cores(Levels{{"Super", 5}, {"Performance", 10}}), 15);
  EXPECT_EQ(os::count_fast_cores(Levels{{"Performance", 4}, {"Efficiency", 6}}), 4);
  EXPECT_EQ(os::count_fast_cores(Levels{{"", 4}, {"", 4}}), 4);
}

TEST(OutputFile, ChangesNothingBeforeItsCommit) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("out", "old");
  {
    OutputFile abandoned(path);
    abandoned.write_zeros(3 << 20);
  }
  EXPECT_EQ(read_bytes(path), "old");
  fs::permissions(path, fs::perms::owner_all);
  const fs::perms private_to_owner = fs::status(path).permissions();
  OutputFile file(path);
  file.write(as_bytes("new"));
  EXPECT_EQ(read_bytes(path), "old");
  file.commit();
  EXPECT_EQ(read_bytes(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), private_to_owner);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / ""), {}), 1);
}

TEST(OutputFile, ReplacesAFileThatIsMapped) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("model", "old");
  {
    const MappedFile in_use(path);
    const OverwriteGuard guard(in_use);
    OutputFile file(path);
    file.write(as_bytes("newer"));
    file.commit();
    EXPECT_EQ(read_bytes(path), "newer");
    EXPECT_EQ(as_text(in_use.bytes()), "old");
    guard.expect_unchanged();
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / ""), {}), 1);
}

TEST(OutputFile, ReplacesAFileThatAScannerHoldsForAMoment) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("model", "old");
  OutputFile file(path);
  file.write(as_bytes("new"));
  std::ifstream held(path);  // On Windows, this keeps others from renaming it.
  std::thread scanner([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    held.close();
  });
  EXPECT_NO_THROW(file.commit());
  scanner.join();
  EXPECT_EQ(read_bytes(path), "new");
}

TEST(TextFile, KeepsEveryByte) {
  const TemporaryFolder folder;
  EXPECT_EQ(read_text_file(folder.write("text", "a\r\nb\x1A.")), "a\r\nb\x1A.");
  EXPECT_THAT(error_of([&] { read_text_file(folder / "none"); }), HasSubstr("No such file"));
  EXPECT_THAT(error_of([&] { read_text_file(folder / ""); }), HasSubstr("Is a directory"));
  EXPECT_THAT(error_of([&] { path_within(folder / "", "\\outside"); }), HasSubstr("outside the"));
}

TEST(System, FindsBytesAsFindDoes) {
  const std::string text = std::string(100, 'a') + "b" + std::string(30, 'a');
  for (const size_t size : {0U, 1U, 15U, 16U, 101U, 140U}) {
    for (const std::string& wanted : {std::string(size, 'a'), std::string(size, 'a') + "b"}) {
      EXPECT_EQ(os::find_bytes(text, wanted), text.find(wanted)) << wanted;
    }
  }
}

TEST(System, KnowsItsCoresAndItsMemory) {
  EXPECT_GE(os::useful_threads(), 1U);
  EXPECT_LE(os::useful_threads(), std::thread::hardware_concurrency());
  EXPECT_GT(os::available_memory().value_or(0), 1U << 20);
}

TEST(MappedFile, ExplainsAFileThatOutgrowsA32BitSystem) {
  if (sizeof(void*) != 4) GTEST_SKIP() << "needs a 32-bit system";
  const TemporaryFolder folder;
  fs::resize_file(folder.write("huge", ""), uint64_t{3} << 30);
  EXPECT_THAT(error_of([&] { MappedFile{folder / "huge"}; }), HasSubstr("address space"));
}

#ifdef LACUNA_ASKS_LINUX
TEST(MappedFile, ReadsWhereItCannotMap) {
  // sysfs has no mmap, and its files are shorter than they say.
  const fs::path path = "/sys/devices/system/cpu/online";
  if (!fs::exists(path)) GTEST_SKIP() << "needs sysfs";
  EXPECT_THAT(error_of([&] { MappedFile{path}; }), HasSubstr("while it was read"));
}

TEST(Linux, ThreadsKeepWithinTheCgroupQuota) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/a/b\n");
  root.write("sys/fs/cgroup/a/cpu.max", "100000 100000\n");
  root.write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(os::useful_threads(root / ""), 1U);
}

TEST(Linux, ThreadsLeaveOutLittleCoresAndSiblings) {
  const TemporaryFolder little;
  const TemporaryFolder siblings;
  const int big = sched_getcpu();
  for (int cpu = 0; cpu < 256; ++cpu) {
    const std::string folder = "sys/devices/system/cpu/cpu" + std::to_string(cpu);
    little.write(folder + "/cpu_capacity", cpu == big ? "1024\n" : "400\n");
    siblings.write(folder + "/topology/thread_siblings_list", "0-255\n");
  }
  EXPECT_EQ(os::useful_threads(little / ""), 1U);
  EXPECT_EQ(os::useful_threads(siblings / ""), 1U);
}

TEST(Linux, AMachineIsNamedByItsBoardOrElseByItsCpu) {
  const TemporaryFolder root;
  EXPECT_EQ(os::machine_name(root / ""), "");
  root.write("proc/cpuinfo", "model\t: 190\nmodel name\t: Intel(R) N100\nstepping\t: 0\n");
  EXPECT_EQ(os::machine_name(root / ""), "Intel(R) N100");
  root.write("proc/device-tree/model", std::string("Raspberry Pi 5") + '\0');
  EXPECT_EQ(os::machine_name(root / ""), "Raspberry Pi 5");
}

TEST(Linux, MemoryIsTheLeastOfAllLimits) {
  const TemporaryFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  EXPECT_EQ(os::available_memory(root / ""), 8000U << 10);
  root.write("proc/self/cgroup", "0::/a\n");
  root.write("sys/fs/cgroup/a/memory.max", "5000\n");
  root.write("sys/fs/cgroup/a/memory.stat", "anon 1000\nfile 3000\n");
  EXPECT_EQ(os::available_memory(root / ""), 4000U);
  root.write("sys/fs/cgroup/a/memory.high", "3000\n");
  EXPECT_EQ(os::available_memory(root / ""), 2000U);
}
#endif

}  // namespace
}  // namespace lacuna
