// What stands behind a session and a batcher.
#pragma once

#include "engine/api/generating.h"
#include "engine/schedule/scheduler.h"

// NOLINTBEGIN(readability-identifier-naming): the C header names them
struct lacuna_session {
  std::shared_ptr<const lacuna::LoadedModel> model;
  lacuna::Instance instance;
  bool has_logits = false;  ///< The instance's first row of logits follows the last token.
  bool is_generating = false;
};

struct lacuna_batcher {
  std::shared_ptr<const lacuna::LoadedModel> model;
  lacuna::Instance instance;
  lacuna::Scheduler scheduler{instance};
  bool is_stepping = false;
  bool is_closing = false;
};
// NOLINTEND(readability-identifier-naming)

namespace lacuna::api {

/// Refuses a call from the session's own callback.
inline Instance& instance_of(lacuna_session* session) {
  if (required(session, "session").is_generating) {
    fail(ErrorKind::invalid_argument, "a session cannot be used while it is generating");
  }
  return session->instance;
}

/// Refuses a batcher that takes no more requests.
inline Scheduler& open_scheduler_of(lacuna_batcher* batcher) {
  if (required(batcher, "batcher").is_closing) {
    fail(ErrorKind::invalid_argument, "the batcher is closing");
  }
  return batcher->scheduler;
}

}  // namespace lacuna::api
