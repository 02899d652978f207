#pragma once

#include <memory>
#include <mutex>

#include "engine/load/checkpoint.h"
#include "engine/text/text_codec.h"

namespace lacuna {

/// Weights and text codec together. Immutable to its users, and safe to share between threads.
class LoadedModel {
 public:
  LoadedModel(Source source, LoadOptions options, std::optional<std::filesystem::path> tokenizer);

  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }
  [[nodiscard]] const ModelSpec& spec() const { return checkpoint_.spec; }
  [[nodiscard]] const Weights& weights() const { return checkpoint_.weights; }
  /// Read at its first use, since logits need none. Throws if there is no tokenizer.
  [[nodiscard]] const TextCodec& codec() const;

  /// The bytes of weights that each token reads.
  [[nodiscard]] uint64_t bytes_per_token() const;
  /// Differs between models, without reading all the weights.
  [[nodiscard]] uint64_t fingerprint() const;
  void warn(const std::string& message) const { options_.warn(message); }

 private:
  LoadOptions options_;
  std::optional<std::filesystem::path> tokenizer_path_;
  Checkpoint checkpoint_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const TextCodec> codec_;
};

}  // namespace lacuna
