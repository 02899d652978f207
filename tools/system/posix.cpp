#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <tuple>

#include "formats/base/fault_watch.h"
#include "tools/system/system.h"

namespace lacuna::sys {
namespace {

std::atomic<bool> is_interrupted = false;
std::string last_words;
std::atomic_flag has_said_last_words = ATOMIC_FLAG_INIT;

std::atomic<bool> outlives_faults = false;

bool replace_with_zeros(Bytes mapping) {
  return !mapping.empty() && ::mmap(const_cast<uint8_t*>(mapping.data()), mapping.size(), PROT_READ,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void on_unreadable_page(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  if (outlives_faults && replace_with_zeros(FaultWatch::note_fault(fault->si_addr))) return;
  // Every thread that reads the file comes here.
  while (has_said_last_words.test_and_set()) ::pause();
  std::ignore = ::write(STDERR_FILENO, last_words.data(), last_words.size());
  ::_exit(1);
}

sigset_t ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

}  // namespace

void prepare_process() {
  // A file-size limit should be an error like a full disk, not a kill.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
}

bool is_terminal(std::FILE* stream) { return ::isatty(fileno(stream)) == 1; }

bool write_text(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

bool takes_a_line(std::FILE* stream) {
  pollfd wanted{.fd = fileno(stream), .events = POLLOUT, .revents = 0};
  return ::poll(&wanted, 1, 0) != 0;
}

int read_byte() {
  errno = 0;
  const int byte = std::getchar();
  if (byte == EOF && errno == EINTR) std::clearerr(stdin);
  return byte;
}

bool is_stdin_piped() {
  struct stat status {};
  return ::fstat(STDIN_FILENO, &status) == 0 && !S_ISCHR(status.st_mode) &&
         !S_ISDIR(status.st_mode);
}

bool is_text_waiting_on_stdin() {
  int bytes = 0;
  return is_stdin_piped() && ::ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

void catch_ctrl_c(Interruption effect) {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { is_interrupted = true; };
  action.sa_flags = effect == Interruption::ends_reading ? 0 : SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
  is_interrupted = false;
}

bool has_seen_ctrl_c() { return is_interrupted; }

void defer_endings() {
  const sigset_t signals = ending_signals();
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void await_ending() {
  const sigset_t signals = ending_signals();
  int signal = 0;
  ::sigwait(&signals, &signal);
}

void exit_on_unreadable_page(std::string line) {
  last_words = std::move(line);
  struct sigaction action {};
  action.sa_sigaction = on_unreadable_page;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, nullptr);
}

std::string home_folder() {
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home != '\0') return home;
  const passwd* user = ::getpwuid(::getuid());  // A service's environment has no HOME.
  return user != nullptr ? user->pw_dir : "";
}

std::string user_cache_folder() { return "~/.cache"; }

void prepare_server() {
  outlives_faults = true;
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  constexpr rlim_t kEnoughFiles = 4096;
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= kEnoughFiles) return;
  files.rlim_cur = std::min(files.rlim_max, kEnoughFiles);
  ::setrlimit(RLIMIT_NOFILE, &files);
}

void claim_port_alone(uintptr_t listening_socket) {
  const int yes = 1;
  ::setsockopt(static_cast<int>(listening_socket), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
}

}  // namespace lacuna::sys
