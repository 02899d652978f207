// cpp-httplib's parser and router, on connections that are bounded in number, size and time.
#pragma once

#include <httplib.h>

#include <atomic>
#include <list>
#include <mutex>
#include <optional>

#include "tools/server/connection.h"
#include "tools/server/small_thread.h"

namespace lacuna {

/// Each connection has a thread and carries one request.
class Listener : public httplib::Server {
 public:
  /// It takes somewhat more connections than that, to answer /health or say that the queue is full.
  explicit Listener(size_t max_requests);
  ~Listener() override;

  /// Returns the port.
  int start(const std::string& host, int port);
  void shut_down();

  [[nodiscard]] bool is_shutting_down() const { return is_shutting_down_; }
  /// Of the request that the calling thread handles.
  static Connection& connection();

 private:
  bool process_and_close_socket(socket_t socket) override;
  void converse(socket_t handle) noexcept;

  size_t max_connections_;
  // Whole replies, since there may be no memory to make one.
  std::string too_many_;
  std::string no_memory_;
  std::atomic<bool> is_shutting_down_ = false;
  std::optional<SmallThread> acceptor_;
  std::mutex connections_mutex_;
  std::list<SmallThread> connections_;
};

}  // namespace lacuna
