#include "tools/server/http.h"

// Boost 1.74 forgets the first.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/parser.hpp>

#include <list>
#include <optional>
#include <thread>
#include <utility>

#include "formats/base/error.h"
#include "tools/server/api_error.h"
#include "tools/server/small_thread.h"
#include "tools/system/system.h"
#include "tools/time_scale.h"

namespace lacuna {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Tcp = asio::ip::tcp;

constexpr auto kIdleLimit = 10s;
constexpr auto kRequestLimit = 60s;
constexpr auto kShutdownPoll = 100ms;
constexpr size_t kReadBytes = 16384;

std::string_view plain(beast::string_view text) { return {text.data(), text.size()}; }

std::string head_text(const http::fields& fields, int status) {
  return beast::buffers_to_string(
      http::fields::writer(fields, 11, static_cast<unsigned>(status)).get());
}

/// For a connection that gets no thread.
std::string refusal_of(const ApiError& error) {
  const std::string body = error.body();
  http::fields fields;
  fields.set(http::field::content_type, "application/json");
  fields.set(http::field::content_length, concat(body.size()));
  fields.set(http::field::connection, "close");
  return head_text(fields, error.status()) + body;
}

[[noreturn]] void fail_for_absent_client() {
  throw ApiError(kClientLeft, "the client closed its connection, or does not read");
}

ApiError fault_of(beast::error_code error) {
  if (error == http::error::body_limit) {
    return {413, concat("the body is over the limit of ", kMaxBodyBytes, " bytes")};
  }
  if (error == http::error::header_limit) {
    return {400, concat("the headers are over the limit of ", kMaxHeadBytes, " bytes")};
  }
  return {400, "malformed request: " + error.message()};
}

struct ServerState {
  std::function<void(Exchange&)> handle;
  std::atomic<bool> is_stopping = false;
  std::atomic<bool> is_crowded = false;  ///< So no connection is kept for a next request.
};

/// A socket whose operations block. Only Beast's asynchronous ones have deadlines, so each
/// connection runs those on a loop of its own.
class TimedSocket {
 public:
  explicit TimedSocket(const ServerState& state) : state_(state) {}

  [[nodiscard]] auto& socket() { return stream_.socket(); }
  [[nodiscard]] beast::flat_buffer& unread() { return unread_; }

  /// False at the end, and after too long a silence.
  bool read_more(Clock::time_point deadline) {
    const size_t room = std::min(kReadBytes, unread_.max_size() - unread_.size());
    if (room == 0 || Clock::now() >= deadline || state_.is_stopping) return false;
    stream_.expires_at(std::min(Clock::now() + scaled(kIdleLimit), deadline));
    stream_.async_read_some(unread_.prepare(room), Completion{this});
    unread_.commit(await());
    return transferred_ != 0;
  }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      stream_.expires_after(scaled(kIdleLimit));
      stream_.async_write_some(asio::buffer(bytes.data(), bytes.size()), Completion{this});
      if (await() == 0) fail_for_absent_client();
      bytes.remove_prefix(transferred_);
    }
  }

  /// Closing with unread bytes would reset the connection before the client has read an error.
  void linger() {
    beast::error_code ignored;
    socket().shutdown(Tcp::socket::shutdown_send, ignored);
    const Clock::time_point deadline = Clock::now() + 2s;
    for (unread_.clear(); read_more(deadline);) unread_.clear();
    stream_.close();
  }

 private:
  struct Completion {
    TimedSocket* owner;
    void operator()(beast::error_code /*error*/, size_t bytes) const {
      owner->transferred_ = bytes;
    }
  };

  size_t await() {
    for (loop_.restart(); loop_.run_for(kShutdownPoll), !loop_.stopped();) {
      if (state_.is_stopping) stream_.close();
    }
    return transferred_;
  }

  const ServerState& state_;
  asio::io_context loop_{1};
  beast::basic_stream<Tcp, asio::io_context::executor_type> stream_{loop_.get_executor()};
  beast::flat_buffer unread_{kMaxHeadBytes + kReadBytes};
  size_t transferred_ = 0;
};

class BeastExchange final : public Exchange {
 public:
  BeastExchange(TimedSocket& client, const std::string& address, const ServerState& state)
      : client_(client), address_(address), state_(state) {
    parser_.header_limit(kMaxHeadBytes);
    parser_.body_limit(kMaxBodyBytes);
  }

  /// False if no request comes.
  bool read_head() {
    if (client_.unread().size() == 0 && !client_.read_more(Clock::time_point::max())) return false;
    deadline_ = Clock::now() + scaled(kRequestLimit);
    for (size_t bytes = 0;;) {
      bytes += parse();
      // Some versions of Beast count only what they have yet to parse.
      if (bytes > kMaxHeadBytes) fault_ = http::error::header_limit;
      if (fault_ || parser_.is_header_done()) return true;
      if (!client_.read_more(deadline_)) return false;
    }
  }

  /// Whether the connection may carry another request.
  bool finish() {
    if (is_chunked_) client_.write(beast::buffers_to_string(http::make_chunk_last()));
    return has_responded_ && keeps_alive_ && !has_dropped_;
  }

  void expect_well_formed() const override {
    if (fault_) throw fault_of(fault_);
  }
  [[nodiscard]] std::string_view method() const override {
    return plain(parser_.get().method_string());
  }
  [[nodiscard]] std::string_view path() const override {
    const std::string_view target = plain(parser_.get().target());
    return target.substr(0, target.find('?'));
  }
  [[nodiscard]] std::string_view header(const char* name) const override {
    return plain(parser_.get()[name]);
  }
  [[nodiscard]] const std::string& peer_address() const override { return address_; }

  void read_body(const std::function<void(std::string_view)>& receive) override {
    if (!parser_.is_done() && beast::iequals(parser_.get()[http::field::expect], "100-continue")) {
      client_.write(head_text({}, 100));
    }
    std::array<char, kReadBytes> piece{};
    http::buffer_body::value_type& room = parser_.get().body();
    while (!parser_.is_done()) {
      room = {piece.data(), piece.size()};
      const bool has_advanced = client_.unread().size() != 0 && parse() != 0;
      expect_well_formed();
      receive({piece.data(), piece.size() - room.size});
      if (has_advanced || client_.read_more(deadline_)) continue;
      throw ApiError(400, "the body is incomplete");
    }
  }

  void expect_client(std::string_view filler) override {
    if (state_.is_stopping) throw ApiError(503, "the server is shutting down");
    beast::error_code error;
    std::ignore = client_.socket().remote_endpoint(error);  // It fails after a reset.
    // What follows the request would hide the end of the stream.
    beast::flat_buffer& unread = client_.unread();
    if (unread.size() > kMaxHeadBytes) {
      unread.clear();
      has_dropped_ = true;
    }
    if (!error) unread.commit(client_.socket().read_some(unread.prepare(kReadBytes), error));
    if (!error || error == asio::error::would_block) return;
    if (error != asio::error::eof) fail_for_absent_client();
    if (std::exchange(has_nudged_, true)) return;
    if (has_responded_) return send_piece(filler);
    client_.write("H");
    sent_ahead_ = 1;
  }

  void set_header(const char* name, std::string_view value) override {
    fields_.set(name, {value.data(), value.size()});
  }

  void send(int status, const char* media_type, std::string_view body) override {
    if (status != 204) set_header("Content-Length", concat(body.size()));
    if (method() == "HEAD") body = {};
    // One packet for the usual reply, and no copy of a large one.
    const std::string_view start = body.substr(0, kReadBytes);
    client_.write(begin(status, media_type, true).append(start));
    client_.write(body.substr(start.size()));
  }

  void begin_stream(const char* media_type) override {
    is_chunked_ = parser_.get().version() != 10;
    if (is_chunked_) set_header("Transfer-Encoding", "chunked");
    set_header("Cache-Control", "no-cache");
    set_header("X-Accel-Buffering", "no");
    client_.write(begin(200, media_type, is_chunked_));
  }

  void send_piece(std::string_view piece) override {
    if (piece.empty()) return;
    if (!is_chunked_) return client_.write(piece);
    client_.write(
        beast::buffers_to_string(http::make_chunk(asio::buffer(piece.data(), piece.size()))));
  }

  [[nodiscard]] bool has_responded() const override { return has_responded_; }

 private:
  /// Returns the bytes that it has taken.
  size_t parse() {
    const size_t bytes = parser_.put(client_.unread().data(), fault_);
    client_.unread().consume(bytes);
    if (fault_ == http::error::need_more || fault_ == http::error::need_buffer) fault_ = {};
    return bytes;
  }

  std::string begin(int status, const char* media_type, bool has_own_end) {
    keeps_alive_ = has_own_end && !fault_ && parser_.is_done() && parser_.keep_alive() &&
                   !has_dropped_ && !state_.is_crowded && !state_.is_stopping;
    set_header("Connection", keeps_alive_ ? "keep-alive" : "close");
    if (keeps_alive_) set_header("Keep-Alive", concat("timeout=", kIdleLimit.count()));
    if (media_type != nullptr) set_header("Content-Type", media_type);
    std::string head = head_text(fields_, status).substr(sent_ahead_);
    has_responded_ = true;
    return head;
  }

  TimedSocket& client_;
  const std::string& address_;
  const ServerState& state_;
  http::request_parser<http::buffer_body> parser_;
  beast::error_code fault_;
  Clock::time_point deadline_;
  http::fields fields_;
  size_t sent_ahead_ = 0;
  bool has_nudged_ = false;
  bool has_dropped_ = false;
  bool has_responded_ = false;
  bool is_chunked_ = false;
  bool keeps_alive_ = false;
};

struct Connection {
  explicit Connection(const ServerState& state) : client(state) {}

  void converse(const ServerState& state) noexcept try {
    client.socket().set_option(Tcp::no_delay(true));
    client.socket().non_blocking(true);
    const std::string address = client.socket().remote_endpoint().address().to_string();
    for (bool goes_on = true; goes_on;) {
      BeastExchange exchange(client, address, state);
      if (!exchange.read_head()) break;
      state.handle(exchange);
      goes_on = exchange.finish();
    }
    client.linger();
  } catch (const std::exception&) {  // The client is gone, or there is no memory to tell it.
    beast::error_code ignored;
    client.socket().close(ignored);
  }

  TimedSocket client;
  std::optional<SmallThread> thread;
};

}  // namespace

class HttpServer::Listener {
 public:
  Listener(const std::string& host, int port, size_t max_connections,
           std::function<void(Exchange&)> handle)
      : state_{std::move(handle)}, max_connections_(max_connections) {
    beast::error_code error;
    for (const auto& entry : Tcp::resolver(loop_).resolve(host, concat(port), error)) {
      if (error = listen_at(entry.endpoint()); !error) break;
    }
    if (error) {
      fail(ErrorKind::io, "cannot listen on ", host, ':', port,
           ": the port is in use, or the address is not this machine's; change --port or --host");
    }
    port_ = acceptor_.local_endpoint().port();
    thread_.emplace([this] {
      while (!state_.is_stopping) accept_one();
    });
  }

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() {
    state_.is_stopping = true;
    loop_.stop();
  }

  [[nodiscard]] int port() const { return port_; }

 private:
  beast::error_code listen_at(const Tcp::endpoint& endpoint) {
    beast::error_code error;
    acceptor_.close(error);
    acceptor_.open(endpoint.protocol(), error);
    if (error) return error;
    sys::claim_port_alone(static_cast<uintptr_t>(acceptor_.native_handle()));
    acceptor_.bind(endpoint, error);
    if (!error) acceptor_.listen(Tcp::socket::max_listen_connections, error);
    return error;
  }

  void accept_one() noexcept try {
    if (!next_) next_ = std::make_unique<Connection>(state_);
    acceptor_.async_accept(next_->client.socket(), [](beast::error_code /*error*/) {});
    loop_.restart();
    if (!state_.is_stopping) loop_.run();
    if (state_.is_stopping) return;
    if (!next_->client.socket().is_open()) throw std::bad_alloc();
    connections_.remove_if([](const auto& connection) { return connection->thread->has_ended(); });
    state_.is_crowded = 2 * connections_.size() >= max_connections_;
    if (connections_.size() < max_connections_ && start(next_)) return;
    beast::error_code ignored;
    next_->client.socket().write_some(asio::buffer(too_many_), ignored);
    next_->client.socket().close(ignored);
  } catch (const std::exception&) {  // No memory or no descriptor, until a connection ends.
    connections_.remove_if([](const auto& connection) { return connection->thread->has_ended(); });
    std::this_thread::sleep_for(kShutdownPoll);
  }

  bool start(std::unique_ptr<Connection>& connection) try {
    Connections place(1);
    connection->thread.emplace([this, own = connection.get()] { own->converse(state_); });
    place.front() = std::move(connection);
    connections_.splice(connections_.end(), place);
    return true;
  } catch (const std::exception&) {  // No more threads, or no memory for one.
    return false;
  }

  using Connections = std::list<std::unique_ptr<Connection>>;

  ServerState state_;
  size_t max_connections_;
  std::string too_many_ = refusal_of({503, "too many connections; try again"});
  std::unique_ptr<Connection> next_;
  asio::io_context loop_{1};
  Tcp::acceptor acceptor_{loop_};
  int port_ = 0;
  Connections connections_;
  std::optional<SmallThread> thread_;  ///< Last, so that it ends first.
};

HttpServer::HttpServer(const std::string& host, int port, size_t max_connections,
                       std::function<void(Exchange&)> handle)
    : listener_(std::make_unique<Listener>(host, port, max_connections, std::move(handle))) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener_->port(); }

}  // namespace lacuna
