#include "engine/load/loaded_model.h"

#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"

namespace lacuna {

LoadedModel::LoadedModel(Source source, LoadOptions options,
                         std::optional<std::filesystem::path> tokenizer)
    : options_(std::move(options)),
      tokenizer_path_(std::move(tokenizer)),
      checkpoint_(load_checkpoint(std::move(source), options_)) {
  for (const MappedFile& file : checkpoint_.source.archive.files) file.expect_full_read();
}

const TextCodec& LoadedModel::codec() const {
  const std::lock_guard lock(mutex_);
  if (!codec_) {
    const Source& source = checkpoint_.source;
    const TextFiles files = read_text_files({.archive = &source.archive,
                                             .folder = source.folder,
                                             .tokenizer = tokenizer_path_,
                                             .config = options_.config});
    codec_ = about(source.name, [&] { return std::make_unique<const TextCodec>(files); });
  }
  return *codec_;
}

uint64_t LoadedModel::bytes_per_token() const {
  uint64_t bytes = stored_bytes(weights().head.weights);
  for (const auto& [spec, tensor] : checkpoint_.tensors) {
    if (spec.role == Role::projection) bytes += stored_bytes(tensor);
  }
  return bytes;
}

uint64_t LoadedModel::fingerprint() const {
  // Saved states hold this number, so what goes into it must never change.
  const LayerSpec& layer = spec().layers.front();
  const AttentionSpec& first = layer.attention;
  std::string facts = concat(first.heads, ' ', first.kv_heads, ' ', first.rope.theta, ' ',
                             first.rope.factor, ' ', layer.norm_epsilon);
  std::vector<float> row;
  for (const auto& [_, tensor] : checkpoint_.tensors) {
    row.resize(tensor.cols);
    decode(tensor, tensor.rows / 2, 0, tensor.cols, row.data());
    const Bytes bytes(reinterpret_cast<const uint8_t*>(row.data()), row.size() * sizeof(float));
    facts += concat(' ', tensor.rows, ' ', checksum_of(bytes));
  }
  return checksum_of(as_bytes(facts));
}

}  // namespace lacuna
