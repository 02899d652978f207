// HTTP/1.1 with keep-alive, on connections that are bounded in number, size and time.
#pragma once

#include <functional>
#include <memory>
#include <string>

namespace lacuna {

constexpr size_t kMaxHeadBytes = size_t{32} << 10;
constexpr size_t kMaxBodyBytes = size_t{4} << 20;

/// A request and its response. Its functions throw ApiError, also when the client is gone.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// Throws for a request that is malformed, or over a limit. It may then have no method or path.
  virtual void expect_well_formed() const = 0;
  [[nodiscard]] virtual std::string_view method() const = 0;
  /// Without the query.
  [[nodiscard]] virtual std::string_view path() const = 0;
  /// Empty if there is none.
  [[nodiscard]] virtual std::string_view header(const char* name) const = 0;
  /// Without the port.
  [[nodiscard]] virtual const std::string& peer_address() const = 0;
  /// Hands the body over as it arrives.
  virtual void read_body(const std::function<void(std::string_view)>& receive) = 0;

  /// Throws if the client has left, or the server is shutting down. A client that has closed its
  /// side may still wait for the answer, and only a write can tell. So a stream then gets `filler`,
  /// once, and a response that has not begun has its first byte sent ahead.
  virtual void expect_client(std::string_view filler) = 0;

  virtual void set_header(const char* name, std::string_view value) = 0;
  virtual void send(int status, const char* media_type, std::string_view body) = 0;
  /// A response of the status 200, whose body ends when the handler returns.
  virtual void begin_stream(const char* media_type) = 0;
  virtual void send_piece(std::string_view piece) = 0;
  [[nodiscard]] virtual bool has_responded() const = 0;
};

/// Listens from its construction on. Each connection has a thread, on which `handle` runs.
class HttpServer {
 public:
  HttpServer(const std::string& host, int port, size_t max_connections,
             std::function<void(Exchange&)> handle);
  /// Waits for the handlers.
  ~HttpServer();

  [[nodiscard]] int port() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace lacuna
