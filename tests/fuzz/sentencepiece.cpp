#include "engine/tokenizer/tokenizer_model.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/round_trip.h"

void lacuna::fuzz(Bytes input) {
  const Json json = read_tokenizer_model(read_sentencepiece(input), "no-such-folder").tokenizer;
  encode_and_decode(Tokenizer(JsonField(json)));
}
