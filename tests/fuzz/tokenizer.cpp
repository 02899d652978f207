#include "engine/text/tokenizer.h"

#include "formats/base/utf8.h"
#include "tests/fuzz/fuzz.h"

/// A tokenizer.json, a zero byte, and a text.
void lacuna::fuzz(Bytes input) {
  const std::string_view all = as_text(input);
  const size_t split = std::min(all.find('\0'), all.size());
  const Json json = Json::parse(all.substr(0, split));
  const Tokenizer tokenizer{JsonField(json)};
  for (const bool is_from_user : {false, true}) {
    const std::string text =
        tokenizer.decode(tokenizer.encode(all.substr(split), {false, is_from_user}));
    if (valid_utf8_prefix(text) != text.size()) std::abort();
  }
}
