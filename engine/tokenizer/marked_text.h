#pragma once

#include <string>
#include <string_view>

namespace lacuna {

/// Text that remembers which bytes a user wrote, so that no control token is found in them.
class MarkedText {
 public:
  MarkedText() = default;
  explicit MarkedText(std::string text, bool from_user = false)
      : text_(std::move(text)), marks_(text_.size(), from_user ? kUser : kTrusted) {}

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] size_t size() const { return text_.size(); }
  [[nodiscard]] bool has_user_text(size_t begin = 0, size_t size = std::string::npos) const {
    return std::string_view(marks_).substr(begin, size).find(kUser) != std::string::npos;
  }
  /// Where the bytes that have the same origin as the one at `begin` end.
  [[nodiscard]] size_t end_of_run(size_t begin) const {
    return std::min(marks_.find_first_not_of(marks_[begin], begin), size());
  }

  [[nodiscard]] MarkedText part(size_t begin, size_t size = std::string::npos) const {
    MarkedText result;
    result.text_ = text_.substr(begin, size);
    result.marks_ = marks_.substr(begin, size);
    return result;
  }

  void append(std::string_view text, bool from_user = false) {
    text_ += text;
    marks_.append(text.size(), from_user ? kUser : kTrusted);
  }
  void append(const MarkedText& other) {
    text_ += other.text_;
    marks_ += other.marks_;
  }

 private:
  static constexpr char kTrusted = 't';
  static constexpr char kUser = 'u';

  std::string text_;
  std::string marks_;
};

}  // namespace lacuna
