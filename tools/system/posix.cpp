#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <tuple>

#include "tools/system/system.h"

namespace lacuna::sys {
namespace {

std::atomic<bool> is_interrupted = false;
std::string last_words;
std::atomic_flag has_said_last_words = ATOMIC_FLAG_INIT;

void say_last_words(int /*signal*/) {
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

ptrdiff_t transferred(ssize_t count) {
  return count < 0 && (errno == EAGAIN || errno == EINTR) ? Socket::kNotReady : count;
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

void request_ending() { ::kill(::getpid(), SIGTERM); }

void exit_on_unreadable_page(std::string line) {
  last_words = std::move(line);
  std::ignore = std::signal(SIGBUS, say_last_words);
}

std::string home_folder() {
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home != '\0') return home;
  const passwd* user = ::getpwuid(::getuid());  // A service's environment has no HOME.
  return user != nullptr ? user->pw_dir : "";
}

std::string user_cache_folder() { return "~/.cache"; }

void claim_port_alone(uintptr_t listening_socket) {
  const int yes = 1;
  ::setsockopt(static_cast<int>(listening_socket), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
}

Socket::Socket(uintptr_t handle) : handle_(handle) {
  ::fcntl(static_cast<int>(handle_), F_SETFL, O_NONBLOCK);
}

Socket::~Socket() { ::close(static_cast<int>(handle_)); }

bool Socket::await(Event event, std::chrono::milliseconds limit) const {
  pollfd wanted{.fd = static_cast<int>(handle_), .events = 0, .revents = 0};
  if (event != Event::broken) wanted.events = event == Event::readable ? POLLIN : POLLOUT;
  return ::poll(&wanted, 1, static_cast<int>(limit.count())) > 0;
}

ptrdiff_t Socket::receive(char* data, size_t size) const {
  return transferred(::recv(static_cast<int>(handle_), data, size, 0));
}

ptrdiff_t Socket::send(std::string_view bytes) const {
  return transferred(::send(static_cast<int>(handle_), bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

void Socket::end_sending() const { ::shutdown(static_cast<int>(handle_), SHUT_WR); }

}  // namespace lacuna::sys
