#pragma once

#include <memory>
#include <mutex>

#include "engine/load/checkpoint.h"
#include "engine/load/embedding_recipe.h"
#include "engine/load/read_text_files.h"
#include "engine/load/ready_tensor.h"
#include "engine/model/key_bases.h"
#include "formats/base/overwrite_guard.h"

namespace lacuna {

inline bool is_integer_projection(const TensorSpec& spec, Encoding encoding) {
  return spec.role == Role::projection && info(encoding.dtype).is_integer;
}

/// Whether a model has any files on embeddings, sound or not.
bool states_pooling(const Json& embedding_files);

/// Weights and text codec together. Immutable to its users, and safe to share between threads.
class LoadedModel {
 public:
  LoadedModel(Source source, LoadOptions options, std::optional<std::filesystem::path> tokenizer);
  LoadedModel(Checkpoint checkpoint, TextFiles text, Warn warn);
  /// A model of tensors that are held elsewhere, without any text files.
  LoadedModel(std::string name, ModelSpec spec, std::vector<ModelTensor> tensors);

  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }
  [[nodiscard]] const ModelSpec& spec() const { return checkpoint_.spec; }
  [[nodiscard]] const Decoder& decoder() const { return decoder_; }
  /// Its files are read with the weights, since a path may later lead elsewhere. But logits need no
  /// tokenizer, so only the first call builds it, and only this throws for a fault in those files.
  [[nodiscard]] const TextCodec& codec() const;
  /// Likewise, only this throws for a model whose embeddings need what is not implemented.
  [[nodiscard]] const EmbeddingRecipe& embedding_recipe() const;
  [[nodiscard]] bool has_pooling() const { return states_pooling(embedding_files_); }

  /// Whether its projections are integers, or some of them.
  [[nodiscard]] bool has_integer_weights() const;

  // These two read weights at their first call.
  [[nodiscard]] const KeyBases& key_bases() const;
  [[nodiscard]] uint64_t fingerprint(uint32_t session_version) const;

  /// The matrices that each token reads.
  [[nodiscard]] std::vector<Tensor> streamed_tensors() const;
  [[nodiscard]] uint64_t bytes_per_token() const { return decoder_.active_bytes(); }
  void expect_unchanged_files() const;
  /// Cheap enough for each pass.
  void expect_readable_files() const;
  [[nodiscard]] bool has_changed_files() const;
  void warn(const std::string& message) const { options_.warn(message); }

 private:
  void guard_files();
  void make_tensors();
  /// Readies the tensors first.
  Decoder make_decoder();

  LoadOptions options_;
  Checkpoint checkpoint_;  ///< Its tensors have all been made.
  std::vector<ReadyTensor> made_;
  std::vector<OverwriteGuard> guards_;
  Decoder decoder_ = make_decoder();
  std::exception_ptr text_failure_;
  Json embedding_files_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const TextFiles> text_files_;  ///< Until there is a codec.
  mutable std::unique_ptr<const TextCodec> codec_;
  mutable std::unique_ptr<const EmbeddingRecipe> embedding_recipe_;
  mutable std::optional<KeyBases> key_bases_;
  mutable std::string weight_checksums_;
};

}  // namespace lacuna
