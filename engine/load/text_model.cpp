#include "engine/load/text_model.h"

#include <algorithm>

#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr std::string_view kTextPart = "language_model.";

/// The first parts of the names in a model that was saved without any head.
constexpr std::string_view kBareModules[] = {"embed_tokens",
                                             "layers",
                                             "norm",
                                             "embedding_norm",
                                             "embed_tokens_per_layer",
                                             "per_layer_model_projection",
                                             "per_layer_projection_norm"};

}  // namespace

bool is_of_model_with_towers(const Archive& archive) {
  return std::ranges::any_of(archive.tensors, [](const StoredTensor& tensor) {
    return tensor.name.find(kTextPart) != std::string::npos;
  });
}

std::optional<std::string> text_model_name(std::string name, bool has_towers) {
  constexpr std::string_view kCompiled = "_orig_mod.";  // torch.compile's wrapper
  if (name.starts_with(kCompiled)) name.erase(0, kCompiled.size());
  if (const size_t at = name.find(kTextPart); at != std::string::npos) {
    name.erase(0, at + kTextPart.size());
  } else if (has_towers && !name.starts_with("lm_head.")) {
    return std::nullopt;
  }
  // LFM3's checkpoints and transformers' class differ in this.
  constexpr std::string_view kSavedGate = ".self_attn.gate_proj.";
  if (const size_t at = name.find(kSavedGate); at != std::string::npos) {
    name.replace(at, kSavedGate.size(), ".self_attn.g_proj.");
  }
  std::string_view rest = name;
  const std::string_view module = take_until(rest, '.');
  if (module == "model" || module == "lm_head") return name;
  if (std::ranges::count(kBareModules, module) == 0) return std::nullopt;
  return "model." + name;
}

void keep_text_model(Source& source) {
  const bool has_towers = is_of_model_with_towers(source.archive);
  std::vector<std::string> left_out;
  const auto settle = [&](auto& tensors) {
    std::decay_t<decltype(tensors)> kept;
    for (auto& tensor : tensors) {
      if (tensor.name.find(".lora_") != std::string::npos) {
        fail(ErrorKind::unsupported, "the tensor ", quote(tensor.name),
             " belongs to a LoRA adapter; name the folder that PEFT's save_pretrained wrote");
      }
      if (auto name = text_model_name(tensor.name, has_towers)) {
        tensor.name = std::move(*name);
        kept.push_back(std::move(tensor));
      } else {
        left_out.push_back(tensor.name);
      }
    }
    tensors = std::move(kept);
  };
  settle(source.archive.tensors);
  settle(source.archive.foreign);
  if (left_out.empty()) return;
  source.warnings.push_back(
      has_towers
          ? concat(source.name, ": loading only the text model, without its vision tower or ",
                   "other parts (", left_out.size(), " tensors)")
          : left_out_warning(source.name, left_out));
}

std::string left_out_warning(std::string_view place, const std::vector<std::string>& names) {
  return concat(place, ": left out the tensor ", quote(names.front()),
                names.size() == 1 ? "" : concat(" and ", names.size() - 1, " more"),
                ", which the language model does not use");
}

}  // namespace lacuna
