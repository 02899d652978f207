#pragma once

#include <memory>

#include "engine/tasks/task.h"

namespace lacuna {

/// One of an instance's sequences, with the task that has it. It keeps its tokens afterwards as a
/// prefix cache, so that the conversation's next request need not read them again.
struct Slot {
  [[nodiscard]] bool is_running() const { return task && task->has_started(); }

  Sequence& sequence;
  std::unique_ptr<Task> task = nullptr;  ///< Null if the slot is idle.
  uint64_t arrival = 0;                  ///< Of the task. An earlier one gets pages first.
  uint64_t last_used = 0;
  // Of its last request.
  std::string cache_salt = {};
  size_t system_end = 0;
  size_t prompt_size = 0;        ///< What follows was only an answer.
  size_t last_question_end = 0;  ///< The same without the opening of the answer.
  size_t reused = 0;
  std::vector<size_t> kept_ends = {};  ///< Where the prompt cache has yet to get it.
};

}  // namespace lacuna
