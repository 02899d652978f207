#include "engine/text/answer_reader.h"

#include <algorithm>
#include <utility>

#include "formats/base/ascii.h"

namespace lacuna {

AnswerReader::AnswerReader(const AnswerLayout& layout, IsNonStringOfTool is_non_string)
    : layout_(layout),
      is_non_string_(std::move(is_non_string)),
      step_(layout.starts_in_thinking    ? &AnswerReader::read_thinking
            : layout.thinking != nullptr ? &AnswerReader::read_start
                                         : &AnswerReader::read_text_start),
      skips_space_(layout.starts_in_thinking) {}

std::vector<AnswerPart> AnswerReader::push(std::string_view bytes, bool is_unseen) {
  held_ += bytes;
  is_unseen_.resize(held_.size(), is_unseen);
  do {
    const size_t skipped = std::min(to_skip_, held_.size());
    drop(skipped);
    to_skip_ -= skipped;
    if (skips_space_) drop(leading_space());
    skips_space_ &= held_.empty();
  } while (!held_.empty() && (this->*step_)());
  return std::exchange(parts_, {});
}

std::vector<AnswerPart> AnswerReader::finish() {
  is_finished_ = true;
  return push("");
}

bool AnswerReader::go_to(Step step, size_t skipped) {
  step_ = step;
  to_skip_ = skipped;
  return true;
}

size_t AnswerReader::leading_space() const {
  return std::min(held_.find_first_not_of(kAsciiSpaces), held_.size());
}

/// Whether what is held from `at` on is only the start of the marker.
bool AnswerReader::may_become(size_t at, std::string_view marker) const {
  const std::string_view rest = std::string_view(held_).substr(at);
  return !is_finished_ && rest.size() < marker.size() && marker.starts_with(rest);
}

bool AnswerReader::read_start() {
  const size_t at = leading_space();
  const std::string_view open = layout_.thinking->open;
  if (may_become(at, open)) return false;
  if (held_.compare(at, open.size(), open) != 0) return go_to(&AnswerReader::read_text_start);
  skips_space_ = true;
  return go_to(&AnswerReader::read_thinking, at + open.size());
}

bool AnswerReader::read_thinking() {
  const std::string_view close = layout_.thinking->close;
  if (!release_before(PartKind::thinking, {std::string(close)})) return false;
  skips_space_ = !layout_.gap;
  return go_to(&AnswerReader::read_text_start, close.size() + layout_.gap.value_or("").size());
}

bool AnswerReader::read_text_start() {
  const size_t at = leading_space();
  bool must_wait = false;
  for (const std::string& start : layout_.call_starts) {
    if (held_.compare(at, start.size(), start) == 0) return begin_calls();
    must_wait |= may_become(at, start);
  }
  return !must_wait && go_to(&AnswerReader::read_text);
}

bool AnswerReader::read_text() {
  if (layout_.call_starts.empty() || layout_.has_calls_only_at_start) {
    release(PartKind::text, held_.size());
    return false;
  }
  return release_before(PartKind::text, layout_.call_starts) && begin_calls();
}

bool AnswerReader::begin_calls() {
  drop(leading_space());
  size_t opener_size = 0;
  for (const std::string_view opener : layout_.calls->openers) {
    if (held_.starts_with(opener)) opener_size = std::max(opener_size, opener.size());
  }
  return go_to(&AnswerReader::read_name, opener_size + layout_.calls->before_first.size());
}

bool AnswerReader::read_name() {
  const auto end = std::ranges::find_if_not(held_, is_tool_name_byte);
  if (end == held_.end()) return false;
  tool_.assign(held_.begin(), end);
  parts_.push_back({PartKind::call, tool_});
  const bool is_json = layout_.calls->notation.is_json();
  return go_to(is_json ? &AnswerReader::read_json_arguments : &AnswerReader::read_other_arguments,
               tool_.size() + layout_.calls->after_name.size());
}

bool AnswerReader::read_json_arguments() {
  size_t count = 0;
  do {
    const char byte = held_[count++];
    if (std::exchange(is_escaped_, false)) continue;
    is_escaped_ = byte == '\\';
    if (byte == '"') is_in_string_ = !is_in_string_;
    if (!is_in_string_ && byte == '{') ++depth_;
    if (!is_in_string_ && byte == '}') --depth_;
  } while (count < held_.size() && depth_ != 0);
  release(PartKind::arguments, count);
  return depth_ == 0 && go_to(&AnswerReader::read_call_end);
}

/// These are given out whole, once they have been turned into JSON.
bool AnswerReader::read_other_arguments() {
  const Notation& notation = layout_.calls->notation;
  const IsNonString is_non_string = [this](std::string_view key, std::string_view text) {
    return is_non_string_(tool_, key, text);
  };
  while (scanned_ < held_.size()) {
    const std::string_view text = std::string_view(held_).substr(0, ++scanned_);
    if (!text.ends_with(notation.close)) continue;
    std::optional<std::string> json = arguments_as_json(text, notation, is_non_string);
    if (!json) continue;
    parts_.push_back({PartKind::arguments, std::move(*json)});
    return go_to(&AnswerReader::read_call_end, std::exchange(scanned_, 0));
  }
  return false;
}

/// An id that the model has made up is passed over.
bool AnswerReader::read_call_end() {
  const std::string_view end = layout_.calls->after_call;
  const size_t at = held_.find(end);
  return at != std::string::npos && go_to(&AnswerReader::read_after_call, at + end.size());
}

/// Only a further call or the format's closing can follow.
bool AnswerReader::read_after_call() {
  const std::string_view next = layout_.calls->before_next;
  return !next.empty() && held_.starts_with(next) && go_to(&AnswerReader::read_name, next.size());
}

/// True if a marker is next. Neither it nor the white space before it is given out.
bool AnswerReader::release_before(PartKind kind, const std::vector<std::string>& markers) {
  size_t found = std::string::npos;
  for (const std::string& marker : markers) found = std::min(found, held_.find(marker));
  const auto may_start_marker = [&](size_t at) {
    return std::ranges::any_of(markers, [&](const auto& marker) { return may_become(at, marker); });
  };
  size_t end = found == std::string::npos ? 0 : found;
  while (end != found && end < held_.size() && !may_start_marker(end)) ++end;
  const bool keeps_space = is_finished_ && kind == PartKind::text;
  const size_t kept =
      keeps_space ? end : std::string_view(held_).substr(0, end).find_last_not_of(kAsciiSpaces) + 1;
  release(kind, kept);
  if (end == found) drop(end - kept);
  return end == found;
}

void AnswerReader::release(PartKind kind, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (i == 0 || is_unseen_[i] != is_unseen_[i - 1]) parts_.push_back({kind, "", is_unseen_[i]});
    parts_.back().bytes += held_[i];
  }
  drop(count);
}

void AnswerReader::drop(size_t count) {
  held_.erase(0, count);
  is_unseen_.erase(is_unseen_.begin(), is_unseen_.begin() + static_cast<ptrdiff_t>(count));
}

}  // namespace lacuna
