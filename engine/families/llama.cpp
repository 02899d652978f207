// LLaMA 1 to 3, TinyLlama, SmolLM2 and SmolVLM's text model.
#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_llama(ConfigReader& config) {
  config.assume_if_nested(R"({"hidden_size": 4096, "intermediate_size": 11008,
      "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000})");
  return read_llama_keys(config);
}

void translate_llama(GgufKeys& gguf) {
  if (!has_window(gguf)) return;
  gguf.config.set("model_type", "mistral");
  translate_common_window(gguf);
}

void amend_llama(OllamaFile& file) {
  rotate_whole_heads(file);
  if (file.has_tensor(".attn_q.bias")) {
    fail(ErrorKind::unsupported,
         "Ollama's converter has paired the rows of attn_q.weight, and not ",
         "those of attn_q.bias; use the model's safetensors");
  }
  // It does not read `rope_parameters`. Only the models of SentencePiece's time had no rope_theta.
  if (!file["rope.freq_base"].present() && file.tokenizer_model() != "llama") {
    fail(ErrorKind::unsupported, "Ollama's converter has left out llama.rope.freq_base, so the ",
         "file would run wrongly; use the model's safetensors");
  }
}

}  // namespace

Family llama_family() {
  return {.model_types = {{"llama", read_llama}},
          .architectures = {
              {.name = "llama",
               .model_type = "llama",
               .translate = translate_llama,
               .has_paired_rows = true,
               .other_model_type = "mistral",
               .amend = amend_llama,
               .vocabularies = {{.marker = "<|eot_id|>", .pre = "llama-bpe", .adds_bos = true},
                                {.marker = "[INST]", .pre = "tekken", .adds_bos = true},
                                {.marker = "<repo_name>", .pre = "smollm"}}}}};
}

}  // namespace lacuna
