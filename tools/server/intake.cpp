#include "tools/server/intake.h"

#include "formats/base/error.h"
#include "tools/server/api_error.h"
#include "tools/server/connection.h"

namespace lacuna {
namespace {

constexpr size_t kSmallBodyBytes = size_t{64} << 10;
constexpr size_t kMaxHeldBytes = 4 * kMaxBodyBytes;
constexpr std::chrono::seconds kLongestWait{30};

[[noreturn]] void refuse_large_body() {
  throw ApiError(413, concat("the body is over the limit of ", kMaxBodyBytes, " bytes"));
}

}  // namespace

/// A large body's share of the memory. Until it has that, its client's bytes wait in the network.
class Intake::Room {
 public:
  Room(Intake& intake, size_t bytes) : intake_(intake), bytes_(bytes) {
    std::unique_lock lock(intake.room_mutex_);
    const auto fits = [&] { return intake.held_bytes_ + bytes <= kMaxHeldBytes; };
    if (!intake.has_room_.wait_for(lock, kLongestWait, fits)) {
      throw ApiError(503, "too many large requests are arriving at once; try again");
    }
    intake.held_bytes_ += bytes;
  }
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;

  ~Room() {
    const std::lock_guard lock(intake_.room_mutex_);
    intake_.held_bytes_ -= bytes_;
    intake_.has_room_.notify_all();
  }

 private:
  Intake& intake_;
  size_t bytes_;
};

CompletionRequest Intake::take(Endpoint endpoint, const httplib::Request& request,
                               const httplib::ContentReader& reader) {
  CompletionRequest result{endpoint};
  receive_body(request, reader,
               [&](std::string_view body) { result = read_request(endpoint, body, served_); });
  return result;
}

EmbeddingsRequest Intake::take_embeddings(const httplib::Request& request,
                                          const httplib::ContentReader& reader) {
  EmbeddingsRequest result;
  receive_body(request, reader,
               [&](std::string_view body) { result = read_embeddings_request(body, served_); });
  return result;
}

void Intake::receive_body(const httplib::Request& request, const httplib::ContentReader& reader,
                          const std::function<void(std::string_view)>& read) {
  const uint64_t length =
      std::strtoull(request.get_header_value("Content-Length").c_str(), nullptr, 10);
  if (length > kMaxBodyBytes) refuse_large_body();
  const bool is_chunked = request.has_header("Transfer-Encoding");
  const size_t most_bytes = is_chunked || request.has_header("Content-Encoding")
                                ? kMaxBodyBytes
                                : static_cast<size_t>(length);
  std::optional<Room> room;
  std::string body;
  const auto receive = [&](const char* data, size_t size) {
    if (body.size() + size > kMaxBodyBytes) refuse_large_body();
    if (body.size() + size > kSmallBodyBytes && !room) {
      room.emplace(*this, most_bytes);
      body.reserve(most_bytes);
    }
    body.append(data, size);
    return true;
  };
  if (most_bytes != 0 && !reader(receive)) throw ApiError(400, "the body is incomplete");
  const std::lock_guard turn(room ? large_turn_ : small_turn_);
  read(body);
}

}  // namespace lacuna
