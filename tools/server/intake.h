#pragma once

#include <httplib.h>

#include <condition_variable>
#include <mutex>

#include "tools/server/embeddings.h"

namespace lacuna {

/// Takes bodies in and reads them, in bounded memory however many clients send at once. A small
/// body never waits for a large one.
class Intake {
 public:
  /// `served` must outlive this.
  explicit Intake(const ServedModel& served) : served_(served) {}

  /// Throws ApiError.
  CompletionRequest take(Endpoint endpoint, const httplib::Request& request,
                         const httplib::ContentReader& reader);
  EmbeddingsRequest take_embeddings(const httplib::Request& request,
                                    const httplib::ContentReader& reader);

 private:
  class Room;

  /// Calls `read` when the body has come, and has its turn.
  void receive_body(const httplib::Request& request, const httplib::ContentReader& reader,
                    const std::function<void(std::string_view)>& read);

  const ServedModel& served_;
  std::mutex room_mutex_;
  std::condition_variable has_room_;
  size_t held_bytes_ = 0;
  // Parsing and tokenizing take many times a body's size, so bodies take turns at that.
  std::mutex small_turn_;
  std::mutex large_turn_;
};

}  // namespace lacuna
