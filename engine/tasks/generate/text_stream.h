#pragma once

#include <string>
#include <vector>

namespace lacuna {

/// Turns the bytes of tokens into pieces of valid UTF-8, and ends before a stop string.
class TextStream {
 public:
  TextStream(std::vector<std::string> stop_strings, bool strips_leading_space);

  /// The text that is now certain. The start of a character or of a stop string is held back.
  const std::string& push(std::string_view bytes);
  /// For a token that prints nothing. Its spelling counts only toward a stop string that holds it.
  const std::string& push_unseen(std::string_view spelling);
  /// What was held back.
  const std::string& finish();
  [[nodiscard]] bool has_stopped() const { return found_stop_ != 0; }
  /// The number of the stop string that has ended it, from 1.
  [[nodiscard]] size_t found_stop() const { return found_stop_; }

 private:
  void hold_characters(bool is_last);
  const std::string& release(bool is_last);

  std::vector<std::string> stop_strings_;
  bool strips_leading_space_;
  size_t found_stop_ = 0;
  std::string partial_character_;
  std::string held_;
  std::vector<bool> is_seen_;  ///< For each byte that is held.
  std::string piece_;
};

}  // namespace lacuna
