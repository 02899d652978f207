// cpp-httplib's parser and router, on connections that are bounded in number, size and time.
#pragma once

#include <httplib.h>

#include <atomic>
#include <future>
#include <list>
#include <mutex>
#include <thread>

#include "tools/server/connection.h"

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
  std::atomic<bool> is_shutting_down_ = false;
  std::future<void> acceptor_;
  std::mutex connections_mutex_;
  std::list<std::future<void>> connections_;
};

}  // namespace lacuna
