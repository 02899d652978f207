#pragma once

#include <set>
#include <string>
#include <vector>

#include <lacuna/lacuna.hpp>

#include "formats/base/json.h"
#include "tools/hub/ollama_store.h"

namespace lacuna {

/// The whole transcript of a chat: perhaps a system prompt, then the turns. When the context is
/// full, the model is shown only the latest turns.
class Conversation {
 public:
  static Conversation load(const std::string& path);
  /// As OpenAI's list of messages, for its owner alone. Unless it `is_forced`, it replaces only a
  /// file that this conversation was loaded from or saved to.
  void save(const std::string& path, bool is_forced);

  [[nodiscard]] size_t size() const { return messages_.size(); }
  [[nodiscard]] bool has_system_prompt() const { return first_turn() != 0; }
  /// The turns stay.
  void set_system_prompt(const std::string& text);
  /// Keeps the system prompt.
  void reset();

  /// What the model is shown for a new question.
  struct View {
    std::vector<Message> messages;
    size_t first_shown;
    size_t newly_hidden_turns;
  };
  /// If that would be over `limit` tokens, it hides turns until at most `target` are left.
  [[nodiscard]] View view(const Model& model, const Modelfile& modelfile,
                          const std::string& question, size_t limit, size_t target) const;
  /// Adds the view's question and its answer. What the view hid stays hidden.
  void add_turn(const View& view, const Answer& answer);

 private:
  [[nodiscard]] size_t first_turn() const;
  void add(const Message& message);

  std::vector<Message> messages_;
  Json::Array saved_forms_;  ///< Of each message, with the keys that Lacuna does not use.
  Json document_;            ///< What else a loaded file had.
  size_t first_shown_ = 0;
  /// The checksums of what it has read and written. Another chat may have saved there since.
  std::set<uint64_t> own_files_;
};

}  // namespace lacuna
