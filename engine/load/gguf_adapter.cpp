#include "engine/load/gguf_adapter.h"

#include <algorithm>

#include "engine/load/gguf_archive.h"
#include "engine/load/gguf_config.h"
#include "engine/load/low_rank.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

constexpr std::string_view kDownEnding = ".lora_a";
constexpr std::string_view kUpEnding = ".lora_b";

template <class... Parts>
[[noreturn]] void refuse_misfit(const Parts&... evidence) {
  fail(ErrorKind::invalid_argument, "the adapter is for another model: ", evidence...);
}

void expect_plain_lora(const JsonField& metadata) {
  if (const std::string type = metadata["general.type"].string("model"); type != "adapter") {
    fail(ErrorKind::invalid_argument, "it is no adapter: its general.type is ", quote(type));
  }
  if (const std::string type = metadata["adapter.type"].string(); type != "lora") {
    fail(ErrorKind::unsupported, "adapter.type: ", quote(type),
         " is not implemented; only lora is");
  }
  for (const auto& [key, value] : metadata.object()) {
    if (key.starts_with("adapter.") && key != "adapter.type" && !key.starts_with("adapter.lora.")) {
      refuse_unknown(JsonField(value, key));
    }
  }
}

const GgufArchitecture& fitting_architecture(const JsonField& metadata, const ModelSpec& spec) {
  const std::string& name = metadata["general.architecture"].string();
  const GgufArchitecture* architecture = find_gguf_architecture(name);
  if (architecture == nullptr ||
      (architecture->model_type != spec.family && architecture->other_model_type != spec.family)) {
    refuse_misfit("its architecture is ", quote(name), ", and the model's family ", spec.family);
  }
  return *architecture;
}

/// Ollama's converter leaves the number of heads in an adapter, and no other size. Else 0.
size_t heads_by_ollama(const JsonField& metadata) {
  const JsonField heads = metadata["llama.attention.head_count"];
  const bool is_ollamas = heads.present() && !metadata["llama.block_count"].present();
  return is_ollamas ? heads.count(1, INT32_MAX) : 0;
}

/// [rows][cols] floats, each of which is the one at `place_of(its index)` in `stored`.
PackedTensor rearranged(const GgufTensor& stored, size_t rows, size_t cols,
                        const std::function<size_t(size_t)>& place_of) {
  const PackedTensor packed = repacker(stored)(0, stored.rows);
  std::vector<float> before(stored.rows * stored.cols);
  for (size_t row = 0; row < stored.rows; ++row) {
    decode(packed.view(), row, 0, stored.cols, &before[row * stored.cols]);
  }
  PackedTensor after({Dtype::fp32}, rows, cols);
  std::vector<float> values(cols);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t col = 0; col < cols; ++col) values[col] = before[place_of(row * cols + col)];
    after.write_values(row, values.data());
  }
  return after;
}

class GgufAdapter {
 public:
  GgufAdapter(const GgufFile& file, Checkpoint& checkpoint) : checkpoint_(checkpoint) {
    const JsonField metadata(file.metadata);
    expect_plain_lora(metadata);
    ollamas_heads_ = heads_by_ollama(metadata);
    has_paired_rows_ = fitting_architecture(metadata, checkpoint.spec).has_paired_rows;
    const JsonField alpha = metadata["adapter.lora.alpha"];
    alpha_ = alpha.present() ? alpha.number(0, 1e6) : 0;
    if (ollamas_heads_ != 0 && alpha_ == 0) {
      fail(ErrorKind::unsupported, "Ollama made it of an adapter of MLX, whose scale it left out");
    }
    for (const GgufTensor& tensor : file.tensors) {
      if (unused_.emplace(tensor.name, &tensor).second) continue;
      fail(ErrorKind::malformed, "tensor ", quote(tensor.name), " appears twice (a duplicate)");
    }
    if (unused_.empty()) fail(ErrorKind::malformed, "it has no tensor");
  }

  void apply() {
    if (checkpoint_.spec.ties_embeddings && (unused_.contains("token_embd.weight.lora_a") ||
                                             unused_.contains("output.weight.lora_a"))) {
      checkpoint_.untie();
    }
    const ModelSpec stored = with_names_of_gguf();
    const std::vector<TensorSpec> theirs = tensor_specs(stored);
    for (size_t i = 0; i < theirs.size(); ++i) change(theirs[i], checkpoint_.tensors[i]);
    for (const std::string& name : unused_tensor_names(stored)) {
      for (const std::string_view ending : {kDownEnding, kUpEnding, {}}) take(name, ending);
    }
    if (unused_.empty()) return;
    refuse_misfit("the model has no place for ", quote(unused_.begin()->first));
  }

 private:
  [[nodiscard]] ModelSpec with_names_of_gguf() const {
    ModelSpec stored = checkpoint_.spec;
    stored.names = {.are_of_gguf = true, .fused = stored.names.fused};
    if (!stored.names.fused.contains(&MlpSpec::kGateUp)) return stored;
    const auto is_gate = [](auto& one) {
      return one.first.find(".ffn_gate.") != std::string::npos;
    };
    if (std::ranges::any_of(unused_, is_gate)) {
      fail(ErrorKind::unsupported,
           "it changes ffn_gate, which this checkpoint has fused with ffn_up; ",
           "apply it to the model's GGUF file");
    }
    stored.names.renamed[&MlpSpec::kGateUp] = "ffn_up";
    return stored;
  }

  const GgufTensor* take(std::string_view name, std::string_view ending = {}) {
    const auto found = unused_.extract(concat(name, ending));
    return found.empty() ? nullptr : found.mapped();
  }

  /// `wanted` has the tensor's name in GGUF.
  void change(const TensorSpec& wanted, ModelTensor& target) {
    if (const GgufTensor* norm = wanted.role == Role::norm ? take(wanted.name) : nullptr) {
      expect_shape(wanted, norm->rows, norm->cols);
      StoredTensor restored = restore(*norm, wanted, checkpoint_.spec, false);
      target.tensor = restored.tensor;
      target.make = std::move(restored.make);
    }
    const GgufTensor* down = take(wanted.name, kDownEnding);
    const GgufTensor* up = take(wanted.name, kUpEnding);
    if (down == nullptr && up == nullptr) return;
    if (down == nullptr || up == nullptr) {
      fail(ErrorKind::malformed, quote(wanted.name), " has only one of LoRA's two matrices");
    }
    expect_same_head_order(wanted);
    const bool is_table = wanted.role == Role::embedding;
    const size_t rank = up->cols;
    if ((is_table ? down->cols : down->rows) != rank) {
      fail(ErrorKind::malformed, "the two matrices of ", quote(wanted.name), " differ in rank");
    }
    expect_shape(wanted, is_table ? down->rows : up->rows, is_table ? up->rows : down->cols);
    auto factors = std::make_shared<std::vector<PackedTensor>>();
    const auto keep = [&](PackedTensor made) {
      return factors->emplace_back(std::move(made)).view();
    };
    const auto as_stored = [&](const GgufTensor& one, size_t head_dim = 0) {
      return keep(repacker(one, head_dim)(0, one.rows));
    };
    // Without an alpha, llama.cpp takes the update as it is.
    const double scale = alpha_ == 0 ? 1 : alpha_ / static_cast<double>(rank);
    LowRankUpdate update{
        .up = {}, .down = {}, .scale = static_cast<float>(scale), .owner = factors};
    const size_t head_dim = has_paired_rows_ ? paired_head_dim(wanted, checkpoint_.spec) : 0;
    if (is_table) {
      update.up = as_stored(*down);
      update.down = keep(rearranged(*up, rank, wanted.cols, [&](size_t index) {
        return index % wanted.cols * rank + index / wanted.cols;
      }));
    } else if (head_dim != 0 && ollamas_heads_ != 0) {
      update.up = as_stored(*up);
      update.down = keep(unshuffled(*down));
    } else {
      update.up = as_stored(*up, head_dim);
      update.down = as_stored(*down);
    }
    add_update(target, update);
  }

  /// Ollama pairs the rows of the wrong matrix, which it reads as [cols][rank] for that.
  [[nodiscard]] PackedTensor unshuffled(const GgufTensor& down) const {
    if (down.cols % (2 * ollamas_heads_) != 0) {
      refuse_misfit("it has ", ollamas_heads_, " heads, and the model a width of ", down.cols);
    }
    const size_t rank = down.rows;
    return rearranged(down, rank, down.cols, [&](size_t index) {
      return paired_row(index / rank, down.cols / ollamas_heads_) * rank + index % rank;
    });
  }

  static void expect_shape(const TensorSpec& wanted, size_t rows, size_t cols) {
    if (rows == wanted.rows && cols == wanted.cols) return;
    refuse_misfit("its change of ", wanted.name, " is ", rows, 'x', cols,
                  ", and the model's tensor ", wanted.rows, 'x', wanted.cols);
  }

  void expect_same_head_order(const TensorSpec& wanted) const {
    if (!wanted.half_layer || *wanted.half_layer % 2 != 0) return;
    const auto* net =
        std::get_if<DeltaNetSpec>(&checkpoint_.spec.layers[*wanted.half_layer / 2].mixer);
    if (net == nullptr || net->cycles_key_heads || net->key_heads == net->value_heads) return;
    fail(ErrorKind::unsupported, "it changes ", wanted.name,
         ", whose heads GGUF has reordered; apply it to the model's GGUF file");
  }

  Checkpoint& checkpoint_;
  std::map<std::string, const GgufTensor*, std::less<>> unused_;
  double alpha_ = 0;
  size_t ollamas_heads_ = 0;
  bool has_paired_rows_ = false;
};

}  // namespace

void apply_gguf_adapter(const std::filesystem::path& path, Checkpoint& checkpoint) {
  GgufFile file = read_gguf_file(path);
  about(path.string(), [&] { GgufAdapter(file, checkpoint).apply(); });
  std::ranges::move(file.files, std::back_inserter(checkpoint.source.archive.files));
}

}  // namespace lacuna
