// lacuna.manifest makes UTF-8 the encoding of the arguments and the environment.
#include <fcntl.h>
#include <io.h>
#include <winsock2.h>
// Only after winsock2.h.
#include <bcrypt.h>
#include <windows.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "formats/base/error.h"
#include "tools/system/digest.h"
#include "tools/system/system.h"

/// Else MinGW's start-up code would take the * of an argument for a pattern of file names.
int _dowildcard = 0;  // NOLINT(readability-identifier-naming)

namespace lacuna::sys {
namespace {

std::string last_words;
std::atomic_flag has_said_last_words = ATOMIC_FLAG_INIT;

HANDLE handle_of(int descriptor) {
  return reinterpret_cast<HANDLE>(::_get_osfhandle(descriptor));  // NOLINT(*-no-int-to-ptr)
}

HANDLE handle_of(std::FILE* stream) { return handle_of(::_fileno(stream)); }

/// It is set from Ctrl-C on.
HANDLE interruption() {
  static HANDLE event = ::CreateEventW(nullptr, TRUE, FALSE, nullptr);
  return event;
}

BOOL WINAPI note_interruption(DWORD kind) {
  return kind == CTRL_C_EVENT || kind == CTRL_BREAK_EVENT ? ::SetEvent(interruption()) : FALSE;
}

LONG WINAPI say_last_words(EXCEPTION_POINTERS* fault) {
  if (fault->ExceptionRecord->ExceptionCode != EXCEPTION_IN_PAGE_ERROR) {
    return EXCEPTION_CONTINUE_SEARCH;
  }
  // Every thread that reads the file comes here.
  while (has_said_last_words.test_and_set()) ::Sleep(INFINITE);
  write_text(stderr, last_words);
  ::_exit(1);
}

std::wstring to_utf16(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  wide.resize(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string to_utf8(std::wstring_view wide) {
  std::string text(3 * wide.size(), '\0');
  const auto size = static_cast<int>(wide.size());
  text.resize(::WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, text.data(), 3 * size, nullptr,
                                    nullptr));
  return text;
}

/// With the console's own editing and history. Empty at the end of the input, and after Ctrl-C.
std::string read_console_line() {
  constexpr wchar_t kCtrlD = 4;
  constexpr wchar_t kCtrlZ = 26;
  CONSOLE_READCONSOLE_CONTROL control{sizeof control, 0, 1U << kCtrlD, 0};
  std::wstring line;
  while (!line.ends_with(L'\n')) {
    std::array<wchar_t, 8192> part{};
    DWORD count = 0;
    ::SetLastError(0);
    if (::ReadConsoleW(handle_of(stdin), part.data(), part.size(), &count, &control) == 0 ||
        count == 0) {
      // The handler runs on a thread of its own, which may not have come to it yet.
      const DWORD patience = ::GetLastError() == ERROR_OPERATION_ABORTED ? 1000 : 0;
      if (::WaitForSingleObject(interruption(), patience) == WAIT_OBJECT_0) errno = EINTR;
      write_text(stderr, "\n");
      return "";
    }
    line.append(part.data(), count);
    if (line[0] == kCtrlD || line[0] == kCtrlZ) return "";
    if (const size_t end = line.find(kCtrlD); end != std::wstring::npos) {
      line.replace(end, line.size(), L"\n");
    }
  }
  return to_utf8(line);
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

void prepare_process() {
  for (std::FILE* stream : {stdin, stdout, stderr}) {
    DWORD mode = 0;
    if (::GetConsoleMode(handle_of(stream), &mode) == 0) {
      ::_setmode(::_fileno(stream), _O_BINARY);
    } else if (stream != stdin) {
      ::SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
  }
}

/// `_isatty` would say so of NUL too.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return ::GetConsoleMode(handle_of(stream), &mode) != 0;
}

bool write_text(std::FILE* stream, std::string_view text) {
  if (!is_terminal(stream)) {
    return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
           std::fflush(stream) == 0;
  }
  // Bytes would be shown by the console's code page, which is the user's to choose.
  const std::wstring wide = to_utf16(text);
  DWORD count = 0;
  errno = EIO;
  return wide.empty() || ::WriteConsoleW(handle_of(stream), wide.data(),
                                         static_cast<DWORD>(wide.size()), &count, nullptr) != 0;
}

/// Windows does not tell.
bool takes_a_line(std::FILE* /*stream*/) { return true; }

int read_byte() {
  static const bool is_console = is_terminal(stdin);
  static std::string line;
  static size_t taken = 0;
  errno = 0;
  if (!is_console) return std::getchar();
  if (taken == line.size()) {
    line = read_console_line();
    taken = 0;
  }
  return line.empty() ? EOF : static_cast<unsigned char>(line[taken++]);
}

bool is_stdin_piped() {
  const DWORD type = ::GetFileType(handle_of(stdin));
  return type == FILE_TYPE_PIPE || type == FILE_TYPE_DISK;
}

bool is_text_waiting_on_stdin() {
  DWORD bytes = 0;
  if (::PeekNamedPipe(handle_of(stdin), nullptr, 0, nullptr, &bytes, nullptr) != 0)
    return bytes > 0;
  return ::GetFileType(handle_of(stdin)) == FILE_TYPE_DISK && ::_eof(::_fileno(stdin)) == 0;
}

/// Ctrl-C always ends a read from the console, and never a write.
void catch_ctrl_c(Interruption /*effect*/) {
  ::ResetEvent(interruption());
  [[maybe_unused]] static const BOOL is_caught = ::SetConsoleCtrlHandler(note_interruption, TRUE);
}

bool has_seen_ctrl_c() { return ::WaitForSingleObject(interruption(), 0) == WAIT_OBJECT_0; }

void defer_endings() { catch_ctrl_c(Interruption::is_only_noted); }

void await_ending() { ::WaitForSingleObject(interruption(), INFINITE); }

void exit_on_unreadable_page(std::string line) {
  if (last_words.empty()) ::AddVectoredExceptionHandler(0, say_last_words);
  last_words = std::move(line);
}

std::string home_folder() { return variable("USERPROFILE"); }

std::string user_cache_folder() {
  const std::string folder = variable("LOCALAPPDATA");
  return folder.empty() ? "~/AppData/Local" : folder;
}

/// Windows lets no one cut a mapped file short, and has neither that signal nor that limit.
void prepare_server() {}

/// Here, SO_REUSEADDR would let another program take the port over.
void claim_port_alone(uintptr_t listening_socket) {
  const BOOL yes = TRUE;
  ::setsockopt(listening_socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE,
               reinterpret_cast<const char*>(&yes), sizeof yes);
}

}  // namespace lacuna::sys

namespace lacuna {

std::vector<uint8_t> digest_of(DigestKind kind, std::initializer_list<Bytes> parts) {
  const bool is_sha1 = kind == DigestKind::sha1;
  std::vector<uint8_t> digest(is_sha1 ? 20 : 32);
  BCRYPT_ALG_HANDLE algorithm = nullptr;
  BCRYPT_HASH_HANDLE state = nullptr;
  bool is_well =
      ::BCryptOpenAlgorithmProvider(
          &algorithm, is_sha1 ? BCRYPT_SHA1_ALGORITHM : BCRYPT_SHA256_ALGORITHM, nullptr, 0) == 0 &&
      ::BCryptCreateHash(algorithm, &state, nullptr, 0, nullptr, 0, 0) == 0;
  for (Bytes rest : parts) {
    for (ULONG size = 0; is_well && !rest.empty(); rest = rest.subspan(size)) {
      size = static_cast<ULONG>(std::min<size_t>(rest.size(), 1 << 30));
      is_well = ::BCryptHashData(state, const_cast<uint8_t*>(rest.data()), size, 0) == 0;
    }
  }
  is_well = is_well &&
            ::BCryptFinishHash(state, digest.data(), static_cast<ULONG>(digest.size()), 0) == 0;
  ::BCryptDestroyHash(state);
  ::BCryptCloseAlgorithmProvider(algorithm, 0);
  return is_well ? digest : std::vector<uint8_t>();
}

}  // namespace lacuna
