#include "engine/chat/text_codec.h"
#include "engine/load/gguf_text.h"
#include "formats/gguf/reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/round_trip.h"

void lacuna::fuzz(Bytes input) {
  const Json metadata = read_gguf_metadata(input);
  TextFiles files;
  add_gguf_text(JsonField(metadata), files);
  encode_and_decode(TextCodec(files).tokenizer());
}
