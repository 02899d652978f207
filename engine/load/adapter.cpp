#include "engine/load/adapter.h"

#include <algorithm>
#include <map>

#include "engine/load/adapter_config.h"
#include "engine/load/gguf_adapter.h"
#include "engine/load/low_rank.h"
#include "engine/load/text_model.h"
#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "formats/gguf/reader.h"
#include "formats/safetensors/reader.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

/// What an adapter has for one of the model's tensors.
struct Change {
  std::string module;  ///< As PEFT names it.
  std::optional<Tensor> replacement;
  bool is_copy_of_base = false;  ///< PEFT saves an embedding that has an update, too.
  std::optional<Tensor> up, down;
  bool is_transposed = false;
};

using Changes = std::map<std::string, Change, std::less<>>;

struct FactorName {
  std::string_view ending;
  std::optional<Tensor> Change::*factor;
  bool is_transposed;
};

constexpr FactorName kFactorNames[] = {{".lora_A.weight", &Change::down, false},
                                       {".lora_B.weight", &Change::up, false},
                                       {".lora_embedding_A", &Change::down, true},
                                       {".lora_embedding_B", &Change::up, true}};

bool erase_part(std::string& name, std::string_view part) {
  const size_t at = name.find(part);
  if (at != std::string::npos) name.erase(at, part.size());
  return at != std::string::npos;
}

/// Returns false for a tensor of another part than the text model.
bool add_change(const StoredTensor& stored, bool has_towers, Changes& changes) {
  std::string name = stored.name;
  // Of a resized model, PEFT saves what a trained copy has replaced as well.
  if (name.find(".original_module.") != std::string::npos) return true;
  erase_part(name, "base_model.model.");
  erase_part(name, ".modules_to_save");
  const bool is_copy_of_base = erase_part(name, ".base_layer");
  const auto* kind =
      std::ranges::find_if(kFactorNames, [&](auto& one) { return name.ends_with(one.ending); });
  const bool is_factor = kind != std::end(kFactorNames);
  if (!is_factor && name.find(".lora_") != std::string::npos) {
    fail(ErrorKind::unsupported, "tensor ", quote(stored.name), " is no part of a plain LoRA");
  }
  if (is_factor) name.resize(name.size() - kind->ending.size());
  const auto target = text_model_name(is_factor ? name + ".weight" : name, has_towers);
  if (!target) return false;
  Change& change = changes[*target];
  if (is_factor) {
    change.module = name;
    change.*kind->factor = stored.tensor;
    change.is_transposed = kind->is_transposed;
  } else {
    change.replacement = stored.tensor;
    change.is_copy_of_base = is_copy_of_base;
  }
  return true;
}

Changes read_changes(const Archive& adapter, const fs::path& folder, const Warn& warn) {
  for (const ForeignTensor& tensor : adapter.foreign) {
    fail(ErrorKind::unsupported, "tensor ", quote(tensor.name), " has the unsupported dtype ",
         quote(tensor.dtype));
  }
  Changes changes;
  std::vector<std::string> left_out;
  const bool has_towers = is_of_model_with_towers(adapter);
  for (const StoredTensor& stored : adapter.tensors) {
    if (!add_change(stored, has_towers, changes)) left_out.push_back(stored.name);
  }
  if (changes.empty()) fail(ErrorKind::malformed, "it has no tensor of a language model");
  if (!left_out.empty()) warn(left_out_warning(folder.string(), left_out));
  return changes;
}

[[noreturn]] void refuse_other_model(const AdapterConfig& config, const std::string& evidence) {
  fail(ErrorKind::invalid_argument, "the adapter is for another model",
       config.base().empty() ? "" : concat(" (", quote(config.base()), ')'), ": ", evidence);
}

/// Changing one of two tied matrices parts them. A copy of the base that PEFT saved is of both.
void untie(const AdapterConfig& config, Changes& changes, Checkpoint& checkpoint) {
  const bool has_head = changes.contains(kHeadName);
  if (!has_head && (!changes.contains(kEmbeddingName) || config.keeps_tying())) return;
  checkpoint.untie();
  Change& embedding = changes[std::string(kEmbeddingName)];
  Change& head = changes[std::string(kHeadName)];
  if (embedding.is_copy_of_base && !head.replacement) head.replacement = embedding.replacement;
  if (head.is_copy_of_base && !embedding.replacement) embedding.replacement = head.replacement;
}

/// An embedding that was saved anew may have more tokens.
void adapt_vocabulary(const Changes& changes, Checkpoint& checkpoint) {
  const auto embedding = changes.find(kEmbeddingName);
  if (embedding == changes.end()) return;
  const Tensor saved = embedding->second.replacement.value_or(Tensor());
  ModelSpec& spec = checkpoint.spec;
  if (saved.cols != spec.hidden_size || saved.rows > kMaxVocabulary) return;
  if (spec.layer_embedding_rows != 0 && saved.rows != spec.vocabulary) {
    fail(ErrorKind::unsupported, "it changes the number of tokens, which is not implemented for ",
         spec.family);
  }
  spec.vocabulary = saved.rows;
  spec.config.set("vocab_size", spec.vocabulary);
  for (ModelTensor& tensor : checkpoint.tensors) {
    if (tensor.spec.role == Role::embedding || tensor.spec.role == Role::head) {
      tensor.spec.rows = spec.vocabulary;
    }
  }
}

void replace(const AdapterConfig& config, const Tensor& saved, ModelTensor& target) {
  const TensorSpec& spec = target.spec;
  if (saved.rows != spec.rows || saved.cols != spec.cols) {
    refuse_other_model(config, concat("its ", spec.name, " is ", saved.rows, 'x', saved.cols,
                                      ", and the model's ", spec.rows, 'x', spec.cols));
  }
  target.tensor = saved;
  target.make = nullptr;
}

void update(const AdapterConfig& config, const Change& change, ModelTensor& target) {
  if (!change.up || !change.down) {
    fail(ErrorKind::malformed, quote(change.module), " has only one of LoRA's two matrices");
  }
  const size_t rank = config.rank(change.module);
  if (change.down->rows != rank || change.up->rows * change.up->cols % rank != 0) {
    fail(ErrorKind::malformed, quote(change.module), " has the rank ", change.down->rows, ", and ",
         kAdapterConfigFile, " says ", rank);
  }
  // The reader takes a matrix of one column for a vector.
  Tensor up = *change.up;
  if (rank == 1) std::swap(up.rows, up.cols);
  const size_t rows = change.is_transposed ? change.down->cols : up.rows;
  const size_t cols = change.is_transposed ? up.rows : change.down->cols;
  if (rows != target.spec.rows || cols != target.spec.cols || up.cols != rank) {
    refuse_other_model(
        config, concat("its update of ", target.spec.name, " is ", rows, 'x', cols,
                       ", and the model's tensor ", target.spec.rows, 'x', target.spec.cols));
  }
  add_update(target, {up, *change.down, config.scale(change.module), change.is_transposed});
}

void apply_changes(const AdapterConfig& config, Changes changes, Checkpoint& checkpoint) {
  if (checkpoint.spec.ties_embeddings) untie(config, changes, checkpoint);
  adapt_vocabulary(changes, checkpoint);
  const bool has_other_head_order =
      std::ranges::any_of(checkpoint.spec.layers, [](const LayerSpec& layer) {
        const auto* delta_net = std::get_if<DeltaNetSpec>(&layer.mixer);
        return delta_net != nullptr && delta_net->cycles_key_heads;
      });
  for (ModelTensor& tensor : checkpoint.tensors) {
    const std::string& name = tensor.spec.name;
    const auto found = changes.extract(name);
    const Change change = found.empty() ? Change() : found.mapped();
    if (!found.empty() && has_other_head_order && name.find(".linear_attn.") != std::string::npos) {
      fail(ErrorKind::unsupported, "it changes ", name,
           ", whose heads GGUF has reordered; apply it to the model's safetensors");
    }
    if (found.empty() && tensor.spec.role == Role::projection &&
        config.surely_targets(name.substr(0, name.rfind('.')))) {
      refuse_other_model(
          config, concat("its target_modules take in ", name, ", and it has no update of that"));
    }
    if (change.replacement) replace(config, *change.replacement, tensor);
    if (tensor.tensor.rows != tensor.spec.rows) {
      refuse_other_model(config, concat("it has ", tensor.spec.rows, " tokens, and the model's ",
                                        name, ' ', tensor.tensor.rows));
    }
    if (change.up || change.down) update(config, change, tensor);
  }
  for (const std::string& name : unused_tensor_names(checkpoint.spec)) changes.erase(name);
  if (changes.empty()) return;
  refuse_other_model(config, concat("the model has no ", quote(changes.begin()->first)));
}

void apply_peft_adapter(const fs::path& folder, Checkpoint& checkpoint, const Warn& warn) {
  const AdapterConfig config(folder);
  if (!is_file(folder / kAdapterWeightsFile) && is_file(folder / "adapter_model.bin")) {
    fail(ErrorKind::unsupported, folder.string(),
         ": adapter_model.bin is not read; load it in PEFT, and call save_pretrained again");
  }
  Archive adapter = read_safetensors_file(folder / kAdapterWeightsFile);
  about(folder.string(),
        [&] { apply_changes(config, read_changes(adapter, folder, warn), checkpoint); });
  std::ranges::move(adapter.files, std::back_inserter(checkpoint.source.archive.files));
}

}  // namespace

void apply_adapter(const fs::path& path, Checkpoint& checkpoint, const Warn& warn) {
  if (is_gguf_file(path)) return apply_gguf_adapter(path, checkpoint);
  apply_peft_adapter(path, checkpoint, warn);
}

}  // namespace lacuna
