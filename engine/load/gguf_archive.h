#pragma once

#include "engine/model/decoder.h"
#include "formats/gguf/reader.h"

namespace lacuna {

/// The model as transformers would have it: its config, and its tensors under their own names, with
/// all that llama.cpp's converter did to them undone. Nothing is repacked until a tensor is made.
Archive archive_of_gguf(GgufFile file);

Archive read_gguf_archive(const std::filesystem::path& path);

/// Where the converter has put a row of heads that have `head_dim` each. With 0, it moved none.
size_t paired_row(size_t row, size_t head_dim);
/// The size of a tensor's heads, if it is one whose rows some architectures pair. Else 0.
size_t paired_head_dim(const TensorSpec& tensor, const ModelSpec& spec);
/// Makes a tensor's rows, in the order that they had before the pairing.
BandMaker repacker(const GgufTensor& source, size_t head_dim = 0);
/// One tensor, with the converter's changes undone. `wanted` has its name in the file.
StoredTensor restore(const GgufTensor& source, const TensorSpec& wanted, const ModelSpec& spec,
                     bool has_paired_rows);

}  // namespace lacuna
