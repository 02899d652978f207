#include "engine/compress/calibration/text.h"

#include <algorithm>
#include <unordered_set>

#include "engine/compress/calibration/shuffle.h"
#include "engine/generate/sampler.h"
#include "formats/archive.h"
#include "formats/base/error.h"
#include "tools/cli/terminal.h"

namespace lacuna {
namespace {

/// Has the model write chunks. A chat model plays the user too.
class Author {
 public:
  Author(Sequence& sequence, const Language* language, uint64_t seed)
      : sequence_(sequence),
        language_(language),
        vocabulary_(std::min(sequence.model().config().vocabulary,
                             language != nullptr ? language->tokenizer().size() : SIZE_MAX)),
        random_(seed),
        sampler_({.temperature = 1, .seed = random_()}, vocabulary_, {}) {}

  std::vector<Token> continue_text(std::vector<Token> tokens) {
    if (tokens.empty() && language_ != nullptr) tokens = language_->tokenizer().encode("", {});
    if (tokens.empty()) tokens.push_back(static_cast<Token>(random_() % vocabulary_));
    write(tokens, sequence_.context(), false);
    return tokens;
  }

  std::vector<Token> converse() {
    std::vector<ChatMessage> messages;
    while (true) {
      const bool is_user = messages.size() % 2 == 0;
      std::vector<Token> tokens =
          is_user ? open_user_turn(messages) : language_->encode_chat(messages, true);
      const size_t start = tokens.size();
      write(tokens, is_user ? start + kLongestQuestion : SIZE_MAX, true);
      if (tokens.size() >= sequence_.context() || messages.size() > sequence_.context()) {
        tokens.resize(sequence_.context());
        return tokens;
      }
      messages.push_back({is_user ? "user" : "assistant",
                          language_->tokenizer().decode(Tokens(tokens).subspan(start))});
    }
  }

  [[nodiscard]] bool can_converse() const {
    try {
      return language_ != nullptr && open_user_turn({}).size() < sequence_.context() / 2;
    } catch (const Error&) {
      return false;
    }
  }

 private:
  static constexpr size_t kLongestQuestion = 64;

  /// The template, up to where the user's words would begin.
  [[nodiscard]] std::vector<Token> open_user_turn(std::vector<ChatMessage> messages) const {
    messages.push_back({"user", "\x01"});
    const MarkedText text = language_->chat_template().render(messages, false);
    std::vector<Token> tokens =
        language_->tokenizer().encode_bare(text.part(0, text.text().rfind('\x01')));
    if (tokens.empty()) fail(ErrorKind::unsupported, "the chat template marks no user's turn");
    return tokens;
  }

  void write(std::vector<Token>& tokens, size_t limit, bool stops) {
    limit = std::min(limit, sequence_.context());
    if (tokens.size() >= limit) return;
    const auto common = std::ranges::mismatch(tokens, sequence_.tokens()).in1 - tokens.begin();
    sequence_.rewind(std::min(static_cast<size_t>(common), tokens.size() - 1));
    while (tokens.size() < limit) {
      sequence_.extend(Tokens(tokens).subspan(sequence_.tokens().size()), 1);
      const Token token = sampler_.pick(sequence_.logits_at(tokens.size() - 1));
      if (stops && language_->is_stop_token(token)) return;
      tokens.push_back(token);
    }
  }

  Sequence& sequence_;
  const Language* language_;
  size_t vocabulary_;
  std::mt19937_64 random_;
  Sampler sampler_;
};

void check_given_text(const std::string& text) {
  if (text.find_first_not_of(" \t\n") == std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "the calibration text is empty; give some, or leave out --calibration");
  }
  if (text.find('\0') != std::string::npos) {
    fail(ErrorKind::invalid_argument, "the calibration text has NUL bytes; save it as UTF-8 text");
  }
}

/// The first `limit` chunks of which a quarter is new. The others would teach nothing.
Chunks without_repetitions(const Chunks& chunks, size_t limit) {
  constexpr size_t kPhrase = 8;
  std::unordered_set<uint64_t> phrases;
  Chunks kept;
  for (const std::vector<Token>& chunk : chunks) {
    if (kept.size() == limit) break;
    const size_t before = phrases.size();
    const size_t count = std::max(chunk.size() + 1, kPhrase) - kPhrase;
    for (size_t first = 0; first < count; ++first) {
      phrases.insert(
          checksum_of({reinterpret_cast<const uint8_t*>(&chunk[first]), kPhrase * sizeof(Token)}));
    }
    if (4 * (phrases.size() - before) >= count) kept.push_back(chunk);
  }
  return kept;
}

}  // namespace

Chunks make_calibration_text(Sequence& sequence, const Language* language,
                             const std::optional<std::string>& given,
                             const CalibrationOptions& options) {
  const size_t length = sequence.context();
  size_t wanted = divide_up(options.tokens, length);
  Author author(sequence, language, options.seed);
  Chunks chunks;
  if (given) {
    check_given_text(*given);
    const Tokenizer& tokenizer = sequence.model().language().tokenizer();
    const std::vector<Token> tokens = tokenizer.encode(*given, {});
    chunks = tokens.size() < length ? Chunks{author.continue_text(tokens)}
                                    : cut_into_chunks(tokenizer, *given, length, SIZE_MAX);
    std::mt19937_64 random(options.seed);
    shuffle(chunks, random);
    chunks = without_repetitions(chunks, wanted);
    if (const size_t usable = std::min(chunks.size() * length, tokens.size());
        usable < options.tokens) {
      warn(concat("the calibration text gives only ", usable,
                  " tokens, not counting repetitions; the model writes the rest of ",
                  options.tokens));
    }
  }
  wanted += kHeldBackChunks;
  Progress progress("Writing calibration text", static_cast<double>(wanted - chunks.size()));
  const bool can_converse = author.can_converse();
  while (chunks.size() < wanted) {
    // Conversations alone would be too much alike.
    const bool is_chat = can_converse && chunks.size() % 2 == 0;
    chunks.push_back(is_chat ? author.converse() : author.continue_text({}));
    progress.advance(1);
  }
  for (const std::vector<Token>& chunk : chunks) sequence.check(chunk, 0);
  return chunks;
}

}  // namespace lacuna
