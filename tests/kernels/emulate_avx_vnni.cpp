// With LD_PRELOAD, this lends AVX-VNNI to a program on an x86 CPU that lacks it, as QEMU cannot.
// CPUID is made to fault and then claims the feature, and each vpdpbusd traps and is computed here.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace {

bool allow_cpuid(bool is_allowed) {
  return ::syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed ? 1 : 0) == 0;
}

void emulate_cpuid(greg_t* registers) {
  const auto leaf = static_cast<uint32_t>(registers[REG_RAX]);
  const auto subleaf = static_cast<uint32_t>(registers[REG_RCX]);
  uint32_t words[4] = {};
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, words[0], words[1], words[2], words[3]);
  allow_cpuid(false);
  if (leaf == 7 && subleaf == 1) words[0] |= bit_AVXVNNI;
  const uint32_t* word = words;
  for (const int name : {REG_RAX, REG_RBX, REG_RCX, REG_RDX}) registers[name] = *word++;
}

/// On three YMM registers, in the XSAVE area that the kernel restores them from.
void emulate_dot(const uint8_t* code, uint8_t* area) {
  constexpr size_t kHalves[] = {160, 576};
  constexpr size_t kPartsInUse = 512;
  for (size_t half = 0; half < 2; ++half) {
    // A part that is not in use is all zeros, whatever the area holds.
    const auto bit = static_cast<uint8_t>(2 << half);
    if ((area[kPartsInUse] & bit) == 0) std::memset(area + kHalves[half], 0, 256);
    area[kPartsInUse] |= bit;
    const auto bytes_of = [&](int number) { return area + kHalves[half] + size_t{16} * number; };
    uint8_t* sums = bytes_of((code[4] >> 3 & 7) | (~code[1] >> 4 & 8));
    const uint8_t* from_zero = bytes_of(~code[2] >> 3 & 15);
    const uint8_t* with_sign = bytes_of((code[4] & 7) | (~code[1] >> 2 & 8));
    for (size_t lane = 0; lane < 16; lane += 4) {
      uint32_t sum = 0;
      std::memcpy(&sum, sums + lane, 4);
      for (size_t i = lane; i < lane + 4; ++i)
        sum += from_zero[i] * static_cast<int8_t>(with_sign[i]);
      std::memcpy(sums + lane, &sum, 4);
    }
  }
}

void on_trap(int signal, siginfo_t* /*info*/, void* context) {
  mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
  greg_t& address = machine.gregs[REG_RIP];
  const auto* code = reinterpret_cast<const uint8_t*>(address);  // NOLINT(*-no-int-to-ptr)
  if (code[0] == 0x0F && code[1] == 0xA2) {
    emulate_cpuid(machine.gregs);
    address += 2;
  } else if (code[0] == 0xC4 && code[1] % 32 == 2 && (code[2] & 0x87) == 5 && code[3] == 0x50 &&
             code[4] >= 0xC0) {
    emulate_dot(code, reinterpret_cast<uint8_t*>(machine.fpregs));
    address += 5;
  } else {
    static_cast<void>(std::signal(signal, SIG_DFL));
  }
}

[[gnu::constructor]] void start() {
  struct sigaction action {};
  action.sa_sigaction = on_trap;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : {SIGILL, SIGSEGV}) ::sigaction(signal, &action, nullptr);
  if (allow_cpuid(false)) return;
  std::perror("this CPU cannot make CPUID fault");
  std::abort();
}

}  // namespace
