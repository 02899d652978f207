#pragma once

#include <functional>
#include <span>

#include "engine/chat/answer_reader.h"
#include "engine/tasks/generate/text_stream.h"
#include "engine/token.h"

namespace lacuna {

/// One generated token, or kNoToken for text that was held back, or that is of another kind.
struct GeneratedPiece {
  Token token;
  const std::string& text;        ///< Whole characters; perhaps none.
  std::span<const float> logits;  ///< Those that the token was picked from; none if it was forced.
  PartKind kind = PartKind::text;
};

/// Gives the parts of an answer to a callback, as whole characters. Only its text has stop strings.
class AnswerStream {
 public:
  using OnPiece = std::function<bool(const GeneratedPiece&)>;

  AnswerStream(OnPiece on_piece, std::vector<std::string> stop_strings, bool strips_leading_space)
      : on_piece_(std::move(on_piece)), text_(std::move(stop_strings), strips_leading_space) {}

  /// A token gets one piece at least, of the kind `fallback` if it has no parts. False if the
  /// callback has had enough.
  bool push(std::span<const AnswerPart> parts, Token token = kNoToken,
            std::span<const float> logits = {}, PartKind fallback = PartKind::text);
  void finish();

  [[nodiscard]] bool has_stopped() const { return text_.has_stopped(); }
  [[nodiscard]] size_t found_stop() const { return text_.found_stop(); }
  /// All of the text that it has given out.
  [[nodiscard]] const std::string& text() const { return given_text_; }

 private:
  TextStream& stream_of(PartKind kind);
  bool flush(PartKind kind);

  OnPiece on_piece_;
  TextStream text_;
  std::string given_text_;
  TextStream thinking_{{}, false};
  TextStream calls_{{}, false};
};

}  // namespace lacuna
