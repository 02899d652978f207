#include "engine/chat/answer_reader.h"

#include <algorithm>
#include <utility>

#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr size_t kNowhere = std::string::npos;
constexpr const char* kDroppedCallNotice =
    "I left out a call, since no tool accepts it with those values.";

bool is_space(char byte) { return kAsciiSpaces.find(byte) != kNowhere; }

enum class Match { no, maybe, yes };

/// A blank in `start` stands for any white space, or for none.
Match begins_loosely(std::string_view text, std::string_view start) {
  for (const char wanted : start) {
    while (wanted == ' ' && !text.empty() && is_space(text.front())) text.remove_prefix(1);
    if (text.empty()) return Match::maybe;
    if (wanted == ' ') continue;
    if (text.front() != wanted) return Match::no;
    text.remove_prefix(1);
  }
  return Match::yes;
}

}  // namespace

AnswerReader::AnswerReader(const AnswerLayout& layout, CallJudge& judge)
    : layout_(layout),
      judge_(judge),
      step_(layout.starts_in_thinking    ? &AnswerReader::read_thinking
            : layout.thinking != nullptr ? &AnswerReader::read_start
                                         : &AnswerReader::read_text_start),
      skips_space_(layout.starts_in_thinking) {}

std::vector<AnswerPart> AnswerReader::push(std::string_view bytes, bool is_unseen) {
  held_ += bytes;
  is_unseen_.resize(held_.size(), is_unseen);
  do {
    size_t skipped = std::min(to_skip_, held_.size());
    to_skip_ -= skipped;
    for (; marks_to_skip_ != 0 && skipped < held_.size(); ++skipped) {
      if (!is_space(held_[skipped])) --marks_to_skip_;
    }
    drop(skipped);
    if (skips_space_) drop(leading_space());
    skips_space_ &= held_.empty();
  } while (!held_.empty() && (this->*step_)());
  return std::exchange(parts_, {});
}

std::vector<AnswerPart> AnswerReader::finish(bool is_whole) {
  is_finished_ = true;
  parts_ = push("");
  if (draft_.empty()) return std::exchange(parts_, {});
  const std::string_view opener = layout_.calls->opener;
  size_t start = is_whole ? draft_.find(opener) : kNowhere;
  while (start != kNowhere && !judge_.is_calls(trimmed(std::string_view(draft_).substr(start)))) {
    start = draft_.find(opener, start + 1);
  }
  release_draft(std::min(start, draft_.size()));
  to_skip_ = 0;
  go_to(&AnswerReader::read_text_start);
  return push(std::exchange(draft_, {}));
}

/// Passes over `skipped`, however it is spaced, and over the white space after it.
bool AnswerReader::go_to(Step step, std::string_view skipped) {
  step_ = step;
  marks_to_skip_ = skipped.size() - static_cast<size_t>(std::ranges::count_if(skipped, is_space));
  skips_space_ = !skipped.empty();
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
  return go_to(&AnswerReader::read_thinking, open);
}

bool AnswerReader::read_thinking() {
  std::vector<std::string> markers{std::string(layout_.thinking->close)};
  if (layout_.calls != nullptr && !layout_.calls->is_bare) {
    markers.emplace_back(layout_.calls->opener);
  }
  return release_before(PartKind::thinking, markers) && go_to(&AnswerReader::read_draft);
}

bool AnswerReader::read_draft() {
  const std::string_view close = layout_.thinking->close;
  const size_t end = held_.find(close, scanned_);
  scanned_ = held_.size() - std::min(held_.size(), close.size());
  if (end == kNowhere && !is_finished_) return false;
  scanned_ = 0;
  draft_ = held_.substr(0, end);
  drop(draft_.size());
  if (trimmed(draft_).empty()) draft_.clear();
  return end != kNowhere && end_thinking();
}

bool AnswerReader::end_thinking() {
  go_to(&AnswerReader::read_text_start);
  to_skip_ = layout_.thinking->close.size() + layout_.gap.value_or("").size();
  skips_space_ = !layout_.gap;
  return true;
}

void AnswerReader::release_draft(size_t count) {
  const std::string_view text = std::string_view(draft_).substr(0, count);
  const size_t size = text.find_last_not_of(kAsciiSpaces) + 1;
  if (size != 0) parts_.push_back({PartKind::thinking, draft_.substr(0, size)});
  draft_.erase(0, count);
}

bool AnswerReader::read_text_start() {
  release_draft(draft_.size());
  const std::string_view text = std::string_view(held_).substr(leading_space());
  Match best = Match::no;
  for (const std::string& start : layout_.call_starts) {
    best = std::max(best, begins_loosely(text, start));
  }
  if (best == Match::yes) return begin_calls();
  return (best == Match::no || is_finished_) && go_to(&AnswerReader::read_text);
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
  const ToolFormat& format = *layout_.calls;
  const bool has_opener = held_.starts_with(format.opener);
  return go_to(&AnswerReader::read_call,
               concat(has_opener ? format.opener : "", format.before_first, ' '));
}

bool AnswerReader::read_call() {
  if (layout_.calls->arguments_key.empty()) return go_to(&AnswerReader::read_name);
  if (layout_.holds_calls) return take_object();
  constexpr std::string_view kKey = R"("name")";
  const size_t at = held_.find(kKey);
  if (at == kNowhere) return false;
  drop(at);
  return go_to(&AnswerReader::read_name, concat(kKey, R"(: ")"));
}

/// A call that is one JSON object, whatever the order of its keys.
bool AnswerReader::take_object() {
  const size_t end = find_object_end();
  const bool is_bare = layout_.calls->is_bare;
  if (end == kNowhere) {
    return is_bare && is_finished_ && held_.find(layout_.calls->arguments_key) == kNowhere &&
           go_to(&AnswerReader::read_text);
  }
  const Json object = read_literal(std::string_view(held_).substr(0, end)).value_or(Json());
  const Json* arguments = object.find("arguments");
  if (arguments == nullptr) arguments = object.find("parameters");
  const Json* name = object.find("name");
  const bool has_name = name != nullptr && name->get<std::string>() != nullptr;
  const bool is_call =
      has_name && (arguments != nullptr || object.get<Json::Object>()->size() == 1);
  std::optional<CallJudge::Call> call;
  if (is_call) {
    call =
        judge_.fit(*name->get<std::string>(), arguments != nullptr ? *arguments : Json::Object{});
  }
  // The model was asked for some JSON that happens to have a name.
  if (is_bare && !call && (!has_name || arguments == nullptr)) {
    return go_to(&AnswerReader::read_text);
  }
  give_call(call);
  drop(end);
  return go_to(&AnswerReader::read_after_call, " ");
}

/// Goes on through what is held, to the end of the JSON object that began at its start.
size_t AnswerReader::find_object_end() {
  while (scanned_ < held_.size()) {
    const char byte = held_[scanned_++];
    if (std::exchange(is_escaped_, false)) continue;
    is_escaped_ = byte == '\\';
    if (byte == '"') is_in_string_ = !is_in_string_;
    if (!is_in_string_ && byte == '{') ++depth_;
    if (!is_in_string_ && byte == '}' && --depth_ == 0) return std::exchange(scanned_, 0);
  }
  return kNowhere;
}

void AnswerReader::give_call(const std::optional<CallJudge::Call>& call) {
  const bool is_first_of_its_kind = !std::exchange(call ? has_call_ : has_unfit_call_, true);
  // Asked for these words, a small model denies the calls that were made too. An answer to a schema
  // can have no words.
  if (is_first_of_its_kind && has_call_ && has_unfit_call_ && !layout_.has_calls_only_at_start) {
    parts_.push_back({PartKind::text, concat(has_text_ ? "\n\n" : "", kDroppedCallNotice)});
  }
  if (!call) return;
  parts_.push_back({PartKind::call, call->name});
  parts_.push_back({PartKind::arguments, call->arguments});
}

bool AnswerReader::read_name() {
  const auto end = std::ranges::find_if_not(held_, is_tool_name_byte);
  if (end == held_.end()) return false;
  tool_.assign(held_.begin(), end);
  drop(tool_.size());
  const ToolFormat& format = *layout_.calls;
  const bool is_streamed = format.notation.is_json() && !layout_.holds_calls;
  if (is_streamed) parts_.push_back({PartKind::call, tool_});
  has_call_ |= is_streamed;
  return go_to(
      is_streamed ? &AnswerReader::read_json_arguments : &AnswerReader::read_other_arguments,
      format.arguments_key.empty() ? concat(format.after_name, ' ')
                                   : concat(R"(", ")", format.arguments_key, R"(":)"));
}

bool AnswerReader::read_json_arguments() {
  const size_t end = find_object_end();
  scanned_ = 0;
  release(PartKind::arguments, std::min(end, held_.size()));
  const bool is_object = !layout_.calls->arguments_key.empty();
  return end != kNowhere &&
         go_to(is_object ? &AnswerReader::read_object_end : &AnswerReader::read_after_call, " ");
}

/// These are given out whole, once they have been turned into JSON.
bool AnswerReader::read_other_arguments() {
  const Notation& notation = layout_.calls->notation;
  const std::string_view close = notation.is_json() ? "}" : trimmed(notation.close);
  while (scanned_ < held_.size()) {
    const std::string_view text = std::string_view(held_).substr(0, ++scanned_);
    if (!text.ends_with(close)) continue;
    const std::optional<Json> arguments = read_call_arguments(text, notation);
    if (!arguments) continue;
    give_call(judge_.fit(tool_, *arguments));
    drop(std::exchange(scanned_, 0));
    return go_to(&AnswerReader::read_after_call, " ");
  }
  return false;
}

/// An id that the model has made up is passed over.
bool AnswerReader::read_object_end() {
  const size_t at = held_.find('}');
  if (at == kNowhere) return false;
  drop(at);
  return go_to(&AnswerReader::read_after_call, "}");
}

bool AnswerReader::read_after_call() {
  const ToolFormat& format = *layout_.calls;
  if (!format.separator.empty() && held_.front() == format.separator.front()) {
    return go_to(&AnswerReader::read_call, format.separator);
  }
  go_to(&AnswerReader::read_text_start, format.closing);
  skips_space_ = !has_text_;
  return true;
}

/// True if a marker is next, perhaps after white space, which is not given out.
bool AnswerReader::release_before(PartKind kind, const std::vector<std::string>& markers) {
  size_t found = kNowhere;
  for (const std::string& marker : markers) found = std::min(found, held_.find(marker));
  const auto may_start_marker = [&](size_t at) {
    return std::ranges::any_of(markers, [&](const auto& marker) { return may_become(at, marker); });
  };
  size_t end = found == kNowhere ? 0 : found;
  while (end != found && end < held_.size() && !may_start_marker(end)) ++end;
  const bool keeps_space = is_finished_ && kind == PartKind::text && !has_call_ && end != found;
  const size_t kept =
      keeps_space ? end : std::string_view(held_).substr(0, end).find_last_not_of(kAsciiSpaces) + 1;
  release(kind, kept);
  return end == found;
}

void AnswerReader::release(PartKind kind, size_t count) {
  // Words after a call that is not made would tell of its success.
  if (kind == PartKind::text && has_unfit_call_) return drop(count);
  has_text_ |= kind == PartKind::text && count != 0;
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
