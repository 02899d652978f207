#include "formats/safetensors/bitmask_tensors.h"
#include "formats/safetensors/reader.h"
#include "tests/fuzz/fuzz.h"

void lacuna::fuzz(Bytes input) {
  Archive archive = read_safetensors(input);
  join_bitmask_tensors(archive);
  read_ends(archive);
}
