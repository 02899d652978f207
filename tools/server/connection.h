#pragma once

#include <httplib.h>

#include <array>
#include <atomic>
#include <optional>

#include "tools/system/system.h"

namespace lacuna {

constexpr size_t kMaxHeadBytes = size_t{32} << 10;
constexpr size_t kMaxBodyBytes = size_t{4} << 20;

/// A client's socket, bounded in size and time. Debian's cpp-httplib would read lines of any
/// length, for as long as bytes trickle in.
class Connection : public httplib::Stream {
 public:
  Connection(const sys::Socket& socket, const std::atomic<bool>& gives_up)
      : socket_(socket), gives_up_(gives_up) {}

  /// Reads a request up to its body, and leaves only its first line for `read`. cpp-httplib would
  /// refuse a long header, and decode a % in a key. Nothing if the client falls silent.
  /// Throws ApiError.
  std::optional<httplib::Headers> read_headers();

  /// A client that has closed its side may still wait for the answer. Only a write can tell, so
  /// `nudge` is then called, once, to make one. If it is null, the reply's first byte goes ahead.
  bool has_client_left(const std::function<void()>& nudge);

  /// Without the port.
  [[nodiscard]] std::string peer_address() const;
  [[nodiscard]] bool has_written() const { return has_written_; }

  /// Closing with unread bytes would reset the connection before the client has read an error.
  void linger();

  ssize_t read(char* data, size_t size) override;
  ssize_t write(const char* data, size_t size) override;

  // Which of these are virtual depends on the version of cpp-httplib.
  // NOLINTBEGIN(modernize-use-override)
  [[nodiscard]] bool is_readable() const override { return !unread_.empty() || wait_readable(); }
#ifdef __clang__
#pragma clang diagnostic ignored "-Winconsistent-missing-override"
#endif
  [[nodiscard]] bool is_writable() const { return wait_writable(); }
  [[nodiscard]] bool wait_readable() const;
  [[nodiscard]] bool wait_writable() const;
  [[nodiscard]] time_t duration() const;
  // NOLINTEND(modernize-use-override)
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  [[nodiscard]] socket_t socket() const override { return static_cast<socket_t>(socket_.handle()); }

 private:
  using Clock = std::chrono::steady_clock;
  using Event = sys::Socket::Event;

  std::optional<std::string> read_line();
  [[nodiscard]] bool await(Event event, Clock::time_point deadline) const;

  const sys::Socket& socket_;
  const std::atomic<bool>& gives_up_;
  Clock::time_point start_ = Clock::now();
  size_t budget_ = kMaxHeadBytes;
  std::array<char, 16384> buffer_{};
  std::string_view unread_;  ///< Of the buffer.
  std::string replay_;       ///< Read before the buffer.
  bool has_nudged_ = false;
  bool has_written_ = false;
  size_t sent_ahead_ = 0;
};

}  // namespace lacuna
