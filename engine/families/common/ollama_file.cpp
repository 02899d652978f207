#include "engine/families/common/ollama_file.h"

namespace lacuna {

bool is_made_by_ollama(const JsonField& metadata) {
  const auto has = [&metadata](std::string_view key) { return metadata[key].present(); };
  if (has("tokenizer.ggml.add_padding_token") || has("tokenizer.ggml.add_unknown_token") ||
      has("tokenizer.ggml.eos_token_ids") ||
      has(metadata["general.architecture"].string("") + ".vision.block_count")) {
    return true;
  }
  return !has("general.name") && has("general.quantization_version") && has("tokenizer.ggml.pre") &&
         has("tokenizer.ggml.scores");
}

void OllamaFile::set(std::string_view key, Json value) {
  amended_.metadata.set(whole_key(key), std::move(value));
}

void OllamaFile::assume(std::string_view key, Json value) {
  if (!(*this)[key].present()) set(key, std::move(value));
}

void OllamaFile::rename(std::string_view key, std::string_view usual_key) {
  if (!(*this)[key].present()) return;
  assume(usual_key, (*this)[key].value());
  erase(key);
}

void OllamaFile::rename_tensors(std::string_view ending, std::string_view usual_ending) {
  for (GgufTensor& one : amended_.tensors) {
    if (!one.name.ends_with(ending)) continue;
    one.name.replace(one.name.size() - ending.size(), ending.size(), usual_ending);
  }
}

void OllamaFile::leave_out_tensors(std::string_view start) {
  std::erase_if(amended_.tensors, [start](auto& one) { return one.name.starts_with(start); });
}

void amend_common_keys(OllamaFile& file) {
  // The towers for images and for sound, and their projectors.
  for (const char* tower : {"v.", "a.", "mm."}) file.leave_out_tensors(tower);
  file.rename("rope.local.freq_base", "rope.freq_base_swa");
  // What a config lacks becomes 0, or an empty string.
  for (const char* setting :
       {"beta_fast", "beta_slow", "original_context_length", "yarn_beta_fast", "yarn_beta_slow"}) {
    const std::string key = concat("rope.scaling.", setting);
    if (file[key].present() && file[key].number() == 0) file.erase(key);
  }
  const std::string scaling = file["rope.scaling.type"].string("");
  if (scaling.empty() || scaling == "default") file.erase("rope.scaling.type");
}

void rotate_whole_heads(OllamaFile& file) { file.erase("rope.dimension_count"); }

}  // namespace lacuna
