#include "tools/server/connection.h"

#include <utility>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "tools/server/api_error.h"
#include "tools/time_scale.h"

namespace lacuna {
namespace {

constexpr std::chrono::seconds kIdleLimit{10};
constexpr std::chrono::seconds kRequestLimit{60};

}  // namespace

std::optional<std::string> Connection::read_line() {
  std::string line;
  for (char byte = 0; byte != '\n'; line += byte) {
    if (budget_ == 0) {
      throw ApiError(400, concat("the headers are over the limit of ", kMaxHeadBytes, " bytes"));
    }
    if (read(&byte, 1) != 1) return std::nullopt;
  }
  return std::string(trimmed(line));
}

std::optional<httplib::Headers> Connection::read_headers() {
  const std::optional<std::string> first_line = read_line();
  if (!first_line) return std::nullopt;
  httplib::Headers headers;
  while (const std::optional<std::string> line = read_line()) {
    if (line->empty()) {
      replay_ = *first_line + "\r\n\r\n";
      budget_ = 2 * kMaxBodyBytes;  // With room for the framing of a chunked one.
      return headers;
    }
    std::string_view value = *line;
    const std::string_view name = take_until(value, ':');
    if (!value.empty()) headers.emplace(name, trimmed(value));
  }
  return std::nullopt;
}

ssize_t Connection::read(char* data, size_t size) {
  if (!replay_.empty()) {
    size = replay_.copy(data, size);
    replay_.erase(0, size);
    return static_cast<ssize_t>(size);
  }
  if (unread_.empty()) {
    if (!wait_readable()) return -1;
    const ptrdiff_t count = socket_.receive(buffer_.data(), buffer_.size());
    if (count <= 0) return count == 0 ? 0 : -1;
    unread_ = {buffer_.data(), static_cast<size_t>(count)};
  }
  size = unread_.copy(data, std::min(size, budget_));
  if (size == 0) return -1;
  unread_.remove_prefix(size);
  budget_ -= size;
  return static_cast<ssize_t>(size);
}

ssize_t Connection::write(const char* data, size_t size) {
  has_written_ = true;
  for (size_t done = std::exchange(sent_ahead_, 0); done < size;) {
    if (!wait_writable()) return -1;
    const ptrdiff_t count = socket_.send({data + done, size - done});
    if (count == sys::Socket::kNotReady) continue;
    if (count <= 0) return -1;
    done += static_cast<size_t>(count);
  }
  return static_cast<ssize_t>(size);
}

bool Connection::has_client_left(const std::function<void()>& nudge) {
  if (socket_.await(Event::broken, {})) return true;
  // Bytes after the request are dropped, since they would hide the end of the stream.
  const ptrdiff_t count = socket_.receive(buffer_.data(), buffer_.size());
  if (count != 0) return count == sys::Socket::kFailed;
  if (std::exchange(has_nudged_, true)) return false;
  if (nudge) {
    nudge();
  } else if (write("HTTP", 1) == 1) {
    sent_ahead_ = 1;
  }
  return false;
}

std::string Connection::peer_address() const {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  std::array<char, NI_MAXHOST> text{};
  if (::getpeername(socket(), generic, &size) != 0 ||
      ::getnameinfo(generic, size, text.data(), NI_MAXHOST, nullptr, 0, NI_NUMERICHOST) != 0) {
    throw ApiError(503, "the client closed its connection");
  }
  return text.data();
}

void Connection::linger() {
  socket_.end_sending();
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
  while (Clock::now() < deadline && await(Event::readable, deadline) &&
         socket_.receive(buffer_.data(), buffer_.size()) > 0) {
  }
}

bool Connection::wait_readable() const {
  const Clock::time_point deadline = start_ + scaled(kRequestLimit);
  return Clock::now() < deadline &&
         await(Event::readable, std::min(Clock::now() + scaled(kIdleLimit), deadline));
}

bool Connection::wait_writable() const {
  return await(Event::writable, Clock::now() + scaled(kIdleLimit));
}

time_t Connection::duration() const {
  return (Clock::now() - start_) / std::chrono::milliseconds(1);
}

bool Connection::await(Event event, Clock::time_point deadline) const {
  while (!socket_.await(event, std::chrono::milliseconds(100))) {
    if (gives_up_ || Clock::now() >= deadline) return false;
  }
  return true;
}

}  // namespace lacuna
