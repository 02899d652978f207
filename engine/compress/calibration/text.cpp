#include "engine/compress/calibration/text.h"

#include <algorithm>
#include <unordered_set>

#include "engine/compress/calibration/author.h"
#include "engine/compress/calibration/shuffle.h"
#include "formats/archive.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

void check_given_text(const std::string& text) {
  if (text.find_first_not_of(" \t\n") == std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "the calibration text is empty; give some, or leave out `calibration`");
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

Chunks make_calibration_text(const LoadedModel& model, const TextCodec* codec,
                             const InstanceOptions& machine,
                             const std::optional<std::string>& given,
                             const CalibrationOptions& options, const Reporter& reporter) {
  const size_t length = machine.context;
  size_t wanted = divide_up(options.tokens, length);
  Author author(model, codec, machine, wanted + kHeldBackChunks, options.seed);
  Chunks chunks;
  if (given) {
    check_given_text(*given);
    const Tokenizer& tokenizer = model.codec().tokenizer();
    const std::vector<Token> tokens = tokenizer.encode(*given, {});
    chunks = tokens.size() < length ? Chunks{author.continue_text(tokens)}
                                    : cut_into_chunks(tokenizer, *given, length, SIZE_MAX);
    std::mt19937_64 random(options.seed);
    shuffle(chunks, random);
    chunks = without_repetitions(chunks, wanted);
    if (const size_t usable = std::min(chunks.size() * length, tokens.size());
        usable < options.tokens) {
      reporter.warn(concat("the calibration text gives only ", usable,
                           " tokens, not counting repetitions; the model writes the rest of ",
                           options.tokens));
    }
  }
  wanted += kHeldBackChunks;
  author.fill(
      chunks, wanted,
      *reporter.start("Writing calibration text", static_cast<double>(wanted - chunks.size())));
  for (const std::vector<Token>& chunk : chunks) author.instance().sequence().check(chunk, 0);
  return chunks;
}

}  // namespace lacuna
