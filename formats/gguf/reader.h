// The container of llama.cpp: metadata, and tensors under its own names.
#pragma once

#include "formats/archive.h"
#include "formats/gguf/blocks.h"

namespace lacuna {

struct GgufTensor {
  std::string name;
  const GgufType* type;
  size_t rows;  ///< All dimensions but the innermost.
  size_t cols;
  Bytes bytes;

  [[nodiscard]] const uint8_t* row(size_t index) const {
    return bytes.data() + index * (bytes.size() / rows);
  }
};

struct GgufFile {
  Json metadata =
      {};  ///< An object with keys such as "tokenizer.ggml.model". Strings are raw bytes.
  std::vector<GgufTensor> tensors = {};
  std::vector<MappedFile> files =
      {};  ///< What the tensors point into, unless the caller owns that.
};

bool starts_with_gguf_magic(Bytes bytes);
/// By its name or by its start, since Ollama keeps its files under their hashes.
bool is_gguf_file(const std::filesystem::path& path);

/// Versions 2 and 3. The tensors point into `file`.
GgufFile read_gguf(Bytes file);

/// The metadata alone, whatever types the tensors have.
Json read_gguf_metadata(Bytes file);

/// Given any part of a split model, it reads them all.
GgufFile read_gguf_file(const std::filesystem::path& path);

/// For "m-00002-of-00003.gguf", the names of all three parts. Any other name stands alone.
std::vector<std::string> gguf_part_names(const std::string& name);
/// The same for a file on disk.
std::vector<std::filesystem::path> gguf_part_paths(const std::filesystem::path& path);

}  // namespace lacuna
