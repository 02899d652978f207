#include "engine/compress/sample_text.h"

#include <algorithm>
#include <unordered_set>

#include "engine/compress/shuffle.h"
#include "formats/archive.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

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

Chunks take_given_text(const std::string& text, const Tokenizer& tokenizer,
                       CalibrationSampler& sampler, size_t count, uint64_t seed, const Warn& warn) {
  const size_t length = sampler.instance().capacity().context;
  const std::vector<Token> tokens = tokenizer.encode(text, {});
  Chunks chunks = tokens.size() < length ? Chunks{sampler.continue_text(tokens)}
                                         : cut_into_chunks(tokenizer, text, length, SIZE_MAX);
  std::mt19937_64 random(seed);
  shuffle(chunks, random);
  chunks = without_repetitions(chunks, count);
  if (const size_t usable = std::min(chunks.size() * length, tokens.size());
      usable < count * length) {
    warn(concat("the calibration text gives only ", usable,
                " tokens, not counting repetitions; the model writes the rest of ",
                count * length));
  }
  for (const std::vector<Token>& chunk : chunks) sampler.instance().sequence().check(chunk, 0);
  return chunks;
}

}  // namespace lacuna
