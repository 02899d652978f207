// All that the program asks of the operating system, beyond what the library does in
// formats/base/os.h. windows.cpp answers for Windows, and posix.cpp for every other system.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "formats/base/descriptor.h"

namespace lacuna::sys {

/// The first thing that the program does.
void prepare_process();

// ---- The standard streams. All text is UTF-8, and no line end is altered. ----

bool is_terminal(std::FILE* stream);
/// At once. A failure leaves its reason in errno.
bool write_text(std::FILE* stream, std::string_view text);
/// False for a pipe that is full, since nobody reads it.
bool takes_a_line(std::FILE* stream);
/// The next byte of stdin, or EOF. Then errno is EINTR if Ctrl-C ended the wait.
int read_byte();

/// Neither a terminal nor the null device.
bool is_stdin_piped();
bool is_text_waiting_on_stdin();

// ---- Signals ----

enum class Interruption { ends_reading, is_only_noted };

/// Forgets an earlier Ctrl-C. From now on, one does not end the program.
void catch_ctrl_c(Interruption effect);
bool has_seen_ctrl_c();

/// From now on, Ctrl-C and a request to terminate only end `await_ending`. Call it before any
/// thread starts.
void defer_endings();
void await_ending();

/// From now on, if a mapped file cannot be read, the program prints this line and exits with 1.
/// Call it before any thread starts.
void exit_on_unreadable_page(std::string line);

// ---- Files ----

/// Empty if the user has none.
std::string home_folder();
/// Where this system's programs keep their caches. It may begin with ~.
std::string user_cache_folder();

// ---- Servers ----

/// From now on, a closed pipe does not end the program, nor does a file that a FaultWatch has, and
/// it may open as many files as the system grants.
void prepare_server();

/// Lets a server start again at once, but not two share a port.
void claim_port_alone(uintptr_t listening_socket);

}  // namespace lacuna::sys
