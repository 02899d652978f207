#pragma once

#include <string>
#include <vector>

#include <lacuna/lacuna.hpp>

namespace lacuna {

/// The messages of a chat: perhaps a system prompt, then the turns.
struct Conversation {
  std::vector<Message> messages;

  /// Keeps the system prompt.
  void reset();
  /// Drops the oldest turns until the prompt has at most `room` tokens, or only its last turn.
  /// Returns how many went.
  size_t fit(const Model& model, size_t room);

  /// As OpenAI's list of messages. Replaces no file but an earlier conversation.
  void save(const std::string& path) const;
  static Conversation load(const std::string& path);
};

}  // namespace lacuna
