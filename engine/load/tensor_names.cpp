#include "engine/load/tensor_names.h"

#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

/// False for a tensor that is no part of the language model.
bool settle_name(std::string& name) {
  if (name.find(".lora_") != std::string::npos) refuse_adapter("the tensor " + quote(name));
  constexpr std::string_view kCompiled = "_orig_mod.";  // torch.compile's wrapper
  if (name.starts_with(kCompiled)) name.erase(0, kCompiled.size());
  std::string_view rest = name;
  const std::string_view module = take_until(rest, '.');
  if (module == "model" || module == "lm_head") return true;
  // A model that was saved without any head has no prefix.
  if (module != "embed_tokens" && module != "layers" && module != "norm") return false;
  name.insert(0, "model.");
  return true;
}

}  // namespace

void settle_tensor_names(Source& source) {
  std::vector<std::string> left_out;
  const auto settle = [&left_out](auto& tensors) {
    std::decay_t<decltype(tensors)> kept;
    for (auto& tensor : tensors) {
      if (settle_name(tensor.name)) {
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
      concat(source.name, ": left out the tensor ", quote(left_out.front()),
             left_out.size() == 1 ? "" : concat(" and ", left_out.size() - 1, " more"),
             ", which the language model does not use"));
}

void refuse_adapter(std::string_view evidence) {
  fail(ErrorKind::unsupported, evidence,
       " belongs to a LoRA adapter, and Lacuna cannot apply adapters; merge it into the weights "
       "with PEFT's merge_and_unload");
}

}  // namespace lacuna
