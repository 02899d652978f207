#include "engine/load/loaded_model.h"

#include <algorithm>
#include <array>

#include "engine/load/embedding_files.h"
#include "engine/load/fingerprint.h"
#include "formats/weights/encoding.h"

namespace lacuna {

LoadedModel::LoadedModel(Source source, LoadOptions options,
                         std::optional<std::filesystem::path> tokenizer)
    : options_(std::move(options)), checkpoint_(load_checkpoint(std::move(source), options_)) {
  try {
    TextPlaces places = checkpoint_.source.text_places(std::move(tokenizer), options_.config);
    places.chat_template = options_.chat_template;
    text_files_ = std::make_unique<const TextFiles>(read_text_files(places));
    embedding_files_ = text_files_->embedding;
  } catch (const Error&) {
    text_failure_ = std::current_exception();
  }
}

LoadedModel::LoadedModel(Checkpoint checkpoint, TextFiles text, Warn warn)
    : options_{.warn = std::move(warn)},
      checkpoint_(std::move(checkpoint)),
      embedding_files_(text.embedding),
      text_files_(std::make_unique<const TextFiles>(std::move(text))) {}

LoadedModel::LoadedModel(std::string name, ModelSpec spec, std::vector<ModelTensor> tensors)
    : checkpoint_{{std::move(name), {Container::tbm_2}}, std::move(spec), std::move(tensors)},
      text_failure_(std::make_exception_ptr(
          Error(ErrorKind::invalid_argument, checkpoint_.source.name + " has no tokenizer"))) {}

void LoadedModel::guard_files() {
  std::vector<Bytes> tables;
  for (const auto& [own, tensor, make] : checkpoint_.tensors) {
    const bool is_table = own.role == Role::layer_embedding ||
                          (own.role == Role::embedding && !spec().ties_embeddings);
    if (is_table && !make) tables.emplace_back(tensor.values, stored_bytes(tensor));
  }
  for (const MappedFile& file : checkpoint_.source.archive.files) {
    guards_.emplace_back(file);  // First, since afterwards each sample would read ahead.
    file.release();              // In huge pages, the headers alone can bring in most of the file.
    file.expect_full_read(tables);
  }
}

Decoder LoadedModel::make_decoder() {
  guard_files();
  make_tensors();
  auto next = checkpoint_.tensors.begin();
  return Decoder(spec(), [&next](const TensorSpec& /*spec*/) { return next++->tensor; });
}

void LoadedModel::make_tensors() {
  std::optional<ThreadPool> pool;
  for (auto& [spec, tensor, make] : checkpoint_.tensors) {
    if (!make) continue;
    if (!pool) pool.emplace(0);
    tensor = made_.emplace_back(tensor, std::exchange(make, nullptr), *pool).view();
    for (const MappedFile& file : checkpoint_.source.archive.files) file.release();
  }
}

const TextCodec& LoadedModel::codec() const {
  if (text_failure_) std::rethrow_exception(text_failure_);
  const std::lock_guard lock(mutex_);
  if (!codec_) {
    codec_ = about(checkpoint_.source.name,
                   [&] { return std::make_unique<const TextCodec>(*text_files_); });
    text_files_.reset();
  }
  return *codec_;
}

const EmbeddingRecipe& LoadedModel::embedding_recipe() const {
  if (text_failure_) std::rethrow_exception(text_failure_);
  std::unique_lock lock(mutex_);
  if (embedding_recipe_) return *embedding_recipe_;
  embedding_recipe_ = std::make_unique<const EmbeddingRecipe>(
      JsonField(embedding_files_), spec().hidden_size, spec().trained_context);
  lock.unlock();
  if (!embedding_recipe_->is_stated()) {
    warn("the model's files state no pooling, so an embedding is the mean over a text's tokens");
  }
  return *embedding_recipe_;
}

bool states_pooling(const Json& embedding_files) {
  return std::ranges::any_of(std::array{"pooling", kModulesFile, "fault"}, [&](const char* key) {
    const Json* file = embedding_files.find(key);
    return file != nullptr && !file->is_null();
  });
}

bool LoadedModel::has_integer_weights() const {
  return std::ranges::any_of(checkpoint_.tensors, [](const ModelTensor& one) {
    return is_integer_projection(one.spec, one.tensor.encoding);
  });
}

const KeyBases& LoadedModel::key_bases() const {
  const std::lock_guard lock(mutex_);
  if (!key_bases_) key_bases_ = find_key_bases(decoder_);
  return *key_bases_;
}

uint64_t LoadedModel::fingerprint(uint32_t session_version) const {
  if (session_version == 1) return version_1_fingerprint(checkpoint_);
  const std::lock_guard lock(mutex_);
  if (weight_checksums_.empty()) weight_checksums_ = weight_checksums(checkpoint_);
  const std::string facts = session_version == 2 ? version_2_facts(spec()) : facts_of(spec());
  return checksum_of(as_bytes(facts + weight_checksums_));
}

std::vector<Tensor> LoadedModel::streamed_tensors() const {
  std::vector<Tensor> tensors{decoder_.head.weights};
  for (const auto& [spec, tensor, make] : checkpoint_.tensors) {
    if (spec.role == Role::projection) tensors.push_back(tensor);
  }
  return tensors;
}

void LoadedModel::expect_unchanged_files() const {
  for (const OverwriteGuard& guard : guards_) guard.expect_unchanged();
}

void LoadedModel::expect_readable_files() const {
  for (const OverwriteGuard& guard : guards_) guard.expect_readable();
}

bool LoadedModel::has_changed_files() const try {
  expect_unchanged_files();
  return false;
} catch (const Error&) {
  return true;
}

}  // namespace lacuna
