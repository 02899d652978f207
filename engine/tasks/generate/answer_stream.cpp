#include "engine/tasks/generate/answer_stream.h"

#include <utility>

namespace lacuna {

TextStream& AnswerStream::stream_of(PartKind kind) {
  return kind == PartKind::text ? text_ : kind == PartKind::thinking ? thinking_ : calls_;
}

bool AnswerStream::push(std::span<const AnswerPart> parts, Token token,
                        std::span<const float> logits, PartKind fallback) {
  for (const auto& [kind, bytes, is_unseen] : parts) {
    if (has_stopped()) break;
    // A budget may have cut the thinking within a character.
    if (kind != PartKind::thinking && !flush(PartKind::thinking)) return false;
    TextStream& stream = stream_of(kind);
    const std::string& text = is_unseen ? stream.push_unseen(bytes) : stream.push(bytes);
    if (kind == PartKind::text) given_text_ += text;
    if (text.empty() || !on_piece_) continue;
    if (!on_piece_({std::exchange(token, kNoToken), text, std::exchange(logits, {}), kind})) {
      return false;
    }
  }
  return token == kNoToken || !on_piece_ || on_piece_({token, "", logits, fallback});
}

bool AnswerStream::flush(PartKind kind) {
  const std::string& rest = stream_of(kind).finish();
  return rest.empty() || !on_piece_ || on_piece_({kNoToken, rest, {}, kind});
}

void AnswerStream::finish() {
  for (const PartKind kind : {PartKind::thinking, PartKind::text, PartKind::arguments}) flush(kind);
}

}  // namespace lacuna
