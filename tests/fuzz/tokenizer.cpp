#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/round_trip.h"

/// A tokenizer.json, a zero byte, and a text.
void lacuna::fuzz(Bytes input) {
  const std::string_view all = as_text(input);
  const size_t split = std::min(all.find('\0'), all.size());
  const Json json = Json::parse(all.substr(0, split));
  encode_and_decode(Tokenizer(JsonField(json)), all.substr(split));
}
