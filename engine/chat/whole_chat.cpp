#include "engine/chat/whole_chat.h"

#include <algorithm>
#include <charconv>

#include "formats/base/ascii.h"

namespace lacuna {
namespace {

/// Digits, which a template's filters leave as they are.
constexpr std::string_view kMessageTag = "90417365281";

/// Renders the messages with a tag after each text, since a template may change the text itself.
std::vector<bool> find_shown(const ChatTemplate& chat_template,
                             std::span<const ChatMessage> messages, const RenderOptions& options) {
  std::vector<ChatMessage> tagged(messages.begin(), messages.end());
  for (size_t index = 0; index < tagged.size(); ++index) {
    MarkedText text = tagged[index].text();
    if (trimmed(text.text()).empty()) continue;
    text.append(concat(kMessageTag, index, '.'), true);
    tagged[index].marked = std::move(text);
  }
  const MarkedText rendered = chat_template.render(tagged, options);
  const std::string_view text = rendered.text();
  std::vector<bool> is_shown(messages.size());
  for (size_t at = 0; (at = text.find(kMessageTag, at)) != std::string_view::npos;) {
    at += kMessageTag.size();
    size_t index = SIZE_MAX;
    std::from_chars(text.data() + at, text.data() + text.size(), index);
    if (index < is_shown.size()) is_shown[index] = true;
  }
  // A template that limits a text's length may have cut off only the tag.
  if (!messages.empty() && !is_shown.back() && messages.back().role == "user") {
    is_shown.back() = text.find(messages.back().text().text()) != std::string_view::npos;
  }
  return is_shown;
}

/// The message that takes in a dropped one. Only the system's own words may join its turn.
std::optional<size_t> find_host(std::span<const ChatMessage> messages,
                                const std::vector<bool>& is_shown, size_t dropped,
                                std::optional<size_t> before, std::optional<size_t> after) {
  const std::string& role = messages[dropped].role;
  const auto has_role = [&](std::optional<size_t> index, std::string_view wanted) {
    return index && is_shown[*index] && messages[*index].role == wanted;
  };
  for (const std::string_view wanted :
       {std::string_view(role), std::string_view("user"), std::string_view("tool")}) {
    const bool looks_ahead = role == "system" && wanted != role;
    for (const std::optional<size_t> index : {looks_ahead ? after : before, after, before}) {
      if (has_role(index, wanted)) return index;
    }
  }
  for (size_t index = messages.size(); index-- > 0;) {
    if (has_role(index, "user")) return index;
  }
  return std::nullopt;
}

/// In another role's turn, it says whose words they were.
MarkedText as_guest(const ChatMessage& message, const ChatMessage& host) {
  const bool is_quoted = message.role != host.role && message.role != "system";
  MarkedText text(is_quoted ? concat("The ", message.role, " said: ") : "");
  text.append(message.text());
  return text;
}

void add_paragraph(MarkedText& text, const MarkedText& paragraph) {
  if (text.size() != 0 && paragraph.size() != 0) text.append("\n\n");
  text.append(paragraph);
}

MarkedText render_with_every_text(const ChatTemplate& chat_template,
                                  std::span<const ChatMessage> messages,
                                  const RenderOptions& options) {
  const std::vector<bool> is_shown = find_shown(chat_template, messages, options);
  std::vector<MarkedText> texts(messages.size());
  std::optional<size_t> before;
  bool has_dropped = false;
  for (size_t index = 0, next = 0; index < messages.size(); ++index) {
    const ChatMessage& message = messages[index];
    if (is_shown[index] || trimmed(message.text().text()).empty()) {
      add_paragraph(texts[index], message.text());
      if (is_shown[index]) before = index;
      continue;
    }
    while (next < messages.size() && (next <= index || !is_shown[next])) ++next;
    const auto after = next < messages.size() ? std::optional(next) : std::nullopt;
    const std::optional<size_t> host = find_host(messages, is_shown, index, before, after);
    if (!host) {
      fail(ErrorKind::invalid_argument, "messages[", index, "]: the chat template leaves out this ",
           message.role, " message, and shows no user's message that could hold its text");
    }
    add_paragraph(texts[*host], as_guest(message, messages[*host]));
    texts[index] = message.text();
    has_dropped = true;
  }
  if (!has_dropped) return chat_template.render(messages, options);
  std::vector<ChatMessage> merged(messages.begin(), messages.end());
  for (size_t index = 0; index < merged.size(); ++index) {
    merged[index].marked = std::move(texts[index]);
  }
  return chat_template.render(merged, options);
}

std::vector<ChatMessage> with_one_system_message(std::span<const ChatMessage> messages) {
  std::vector<ChatMessage> joined{{"system", ""}};
  MarkedText system;
  for (const ChatMessage& message : messages) {
    message.role == "system" ? add_paragraph(system, message.text()) : joined.push_back(message);
  }
  joined.front().marked = std::move(system);
  return joined;
}

}  // namespace

MarkedText render_whole_chat(const ChatTemplate& chat_template,
                             std::span<const ChatMessage> messages,
                             const RenderOptions& options) try {
  return render_with_every_text(chat_template, messages, options);
} catch (const Error& refusal) {
  // Many templates take a system message only at the start, and agents send them anywhere.
  const bool has_later_system =
      !messages.empty() &&
      std::ranges::count(messages.subspan(1), "system", &ChatMessage::role) != 0;
  if (!has_later_system || refusal.kind() != ErrorKind::invalid_argument) throw;
  try {
    return render_with_every_text(chat_template, with_one_system_message(messages), options);
  } catch (const Error&) {
    throw refusal;
  }
}

}  // namespace lacuna
