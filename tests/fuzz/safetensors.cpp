#include "formats/safetensors.h"

#include "formats/bitmask_tensors.h"
#include "tests/fuzz/fuzz.h"

void lacuna::fuzz(Bytes input) {
  Archive archive = read_safetensors(input);
  join_bitmask_tensors(archive);
  read_ends(archive);
}
