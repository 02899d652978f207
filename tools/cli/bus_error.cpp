#include "tools/cli/bus_error.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "formats/base/error.h"
#include "formats/base/overwrite_guard.h"

namespace lacuna {
namespace {

std::string mapped_models;
std::string bus_error_line;
std::atomic_flag has_told = ATOMIC_FLAG_INIT;

void tell_and_exit(int /*signal*/) {
  // Every thread that reads the file comes here.
  while (has_told.test_and_set()) ::pause();
  std::ignore = ::write(STDERR_FILENO, bus_error_line.data(), bus_error_line.size());
  ::_exit(1);
}

}  // namespace

void explain_bus_errors(const std::string& model) {
  mapped_models += concat(mapped_models.empty() ? "" : " or ", model);
  bus_error_line =
      concat("lacuna: ", changed_in_use(mapped_models), "; or else its disk has failed\n");
  std::ignore = std::signal(SIGBUS, tell_and_exit);
}

}  // namespace lacuna
