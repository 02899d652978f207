#include "engine/load/text_model.h"

#include <algorithm>

#include "engine/families/family.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

/// Whether names start so in a model that was saved without any head.
bool is_bare_module(std::string_view module) {
  return module == "embed_tokens" || module == "layers" || module == "norm" ||
         std::ranges::any_of(all_families(), [module](const Family& family) {
           return std::ranges::count(family.bare_modules, module) != 0;
         });
}

/// What follows the name of the text model's module, if a tensor is in that.
std::optional<std::string_view> within_text_part(std::string_view name) {
  // An early transformers 5 repeats this, and also puts it before Qwen3.5's vision tower.
  constexpr std::string_view kUsual = "language_model.";
  if (const size_t at = name.rfind(kUsual); at != std::string_view::npos) {
    return name.substr(at + kUsual.size());
  }
  // SmolVLM's. Deeper in a name, it is a part of some tower.
  for (const std::string_view start : {"model.text_model.", "text_model."}) {
    if (name.starts_with(start)) return name.substr(start.size());
  }
  return std::nullopt;
}

std::string_view uncompiled(std::string_view name) {
  constexpr std::string_view kWrapper = "_orig_mod.";  // torch.compile's
  return name.substr(name.starts_with(kWrapper) ? kWrapper.size() : 0);
}

}  // namespace

bool is_of_model_with_towers(const Archive& archive) {
  return std::ranges::any_of(archive.tensors, [](const StoredTensor& tensor) {
    return within_text_part(uncompiled(tensor.name)).has_value();
  });
}

std::optional<std::string> text_model_name(std::string name, bool has_towers) {
  name = std::string(uncompiled(name));
  if (const auto inner = within_text_part(name)) {
    name = std::string(*inner);
  } else if (has_towers && !name.starts_with("lm_head.")) {
    return std::nullopt;
  }
  // The family is not known yet.
  for (const Family& family : all_families()) {
    for (const auto& [saved, usual] : family.saved_names) {
      if (const size_t at = name.find(saved); at != std::string::npos)
        name.replace(at, saved.size(), usual);
    }
  }
  std::string_view rest = name;
  const std::string_view module = take_until(rest, '.');
  if (module == "model" || module == "lm_head") return name;
  if (!is_bare_module(module)) return std::nullopt;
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
