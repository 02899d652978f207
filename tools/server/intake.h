#pragma once

#include <httplib.h>

#include <condition_variable>
#include <mutex>

#include "tools/server/request.h"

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

 private:
  class Room;

  const ServedModel& served_;
  std::mutex room_mutex_;
  std::condition_variable has_room_;
  size_t held_bytes_ = 0;
  // Parsing and tokenizing take many times a body's size, so bodies take turns at that.
  std::mutex small_turn_;
  std::mutex large_turn_;
};

}  // namespace lacuna
