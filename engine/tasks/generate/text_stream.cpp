#include "engine/tasks/generate/text_stream.h"

#include <algorithm>
#include <utility>

#include "engine/chat/generation_settings.h"
#include "formats/base/utf8.h"

namespace lacuna {

TextStream::TextStream(std::vector<std::string> stop_strings, bool strips_leading_space)
    : stop_strings_(std::move(stop_strings)), strips_leading_space_(strips_leading_space) {
  if (stop_strings_.size() > kMaxStopStrings) {
    fail(ErrorKind::invalid_argument, "stop: more strings than the limit of ", kMaxStopStrings);
  }
  for (std::string& stop : stop_strings_) {
    if (stop.size() > kMaxStopBytes) {
      fail(ErrorKind::invalid_argument, "stop: a string is over the limit of ", kMaxStopBytes,
           " bytes");
    }
    stop = repair_utf8(stop);
  }
}

const std::string& TextStream::push(std::string_view bytes) {
  if (!bytes.empty() && std::exchange(strips_leading_space_, false) && bytes.front() == ' ') {
    bytes.remove_prefix(1);
  }
  partial_character_ += bytes;
  return release(false);
}

const std::string& TextStream::push_unseen(std::string_view spelling) {
  const auto holds_it = [&](const std::string& stop) {
    return stop.find(spelling) != std::string::npos;
  };
  if (!spelling.empty() && std::ranges::any_of(stop_strings_, holds_it)) {
    hold_characters(true);
    held_ += spelling;
    is_seen_.resize(held_.size(), false);
  }
  return release(false);
}

const std::string& TextStream::finish() { return release(true); }

void TextStream::hold_characters(bool is_last) {
  std::string_view rest = partial_character_;
  while (!rest.empty()) {
    const Utf8Character character = first_character(rest);
    if (character.state == Utf8Character::State::truncated && !is_last) break;
    append_utf8(held_, character.code);
    rest.remove_prefix(character.size);
  }
  partial_character_.erase(0, partial_character_.size() - rest.size());
  is_seen_.resize(held_.size(), true);
}

const std::string& TextStream::release(bool is_last) {
  piece_.clear();
  if (has_stopped()) return piece_;
  hold_characters(is_last);

  size_t end = std::string::npos;
  for (size_t i = 0; i < stop_strings_.size(); ++i) {
    const size_t start = held_.find(stop_strings_[i]);
    if (start >= end || stop_strings_[i].empty()) continue;
    end = start;
    found_stop_ = i + 1;
  }
  if (!has_stopped() && !is_last) {
    const auto starts_a_stop = [&](const std::string& stop) {
      return stop.starts_with(std::string_view(held_).substr(end));
    };
    end = 0;
    while (end < held_.size() && std::ranges::none_of(stop_strings_, starts_a_stop)) ++end;
  }
  end = std::min(end, held_.size());
  for (size_t i = 0; i < end; ++i) {
    if (is_seen_[i]) piece_ += held_[i];
  }
  held_.erase(0, end);
  is_seen_.erase(is_seen_.begin(), is_seen_.begin() + static_cast<ptrdiff_t>(end));
  return piece_;
}

}  // namespace lacuna
