// The families of models, and the way from the keys of config.json to a spec and back.
#pragma once

#include "engine/families/common/ollama_file.h"

namespace lacuna {

struct ModelType {
  const char* name;  ///< transformers' model_type.
  ModelSpec (*read)(ConfigReader& config);
};

/// What the tokenizer of some models does, for files that do not say.
struct KnownVocabulary {
  std::string_view marker = {};  ///< A token that tells it from the architecture's others.
  std::string_view pre = {};     ///< As `tokenizer.ggml.pre`.
  bool adds_bos = false;
  bool adds_space = true;  ///< If it is SentencePiece's.
};

struct GgufArchitecture {
  std::string_view name;
  const char* model_type;
  void (*translate)(GgufKeys& gguf);
  bool has_paired_rows = false;  ///< See GgufChange.
  /// Those that only it may have, of the keys that would change the mathematics.
  std::vector<std::string_view> own_keys = {};
  std::string_view other_model_type = {};  ///< One that it holds as well.
  void (*amend)(OllamaFile& file) = nullptr;
  std::vector<KnownVocabulary> vocabularies = {};  ///< The first that fits counts.
};

/// All that Lacuna knows of some related models.
struct Family {
  std::vector<ModelType> model_types;
  std::vector<GgufArchitecture> architectures;
  /// Its modules outside the layers, beyond the usual, as a model without a head names them.
  std::vector<std::string_view> bare_modules = {};
  /// Parts of tensors' names, as its makers' checkpoints and as transformers' class have them.
  std::vector<std::pair<std::string_view, std::string_view>> saved_names = {};
};

std::span<const Family> all_families();

/// Null if no family has it.
const GgufArchitecture* find_gguf_architecture(std::string_view name);

/// A key of Lacuna's own, in the config of a converted file.
constexpr const char* kLacksHeadKey = "lacks_lm_head";

/// Throws for a `model_type` that has no reader.
void expect_known_family(std::string_view name);

/// Refuses a setting that changes the mathematics and is not implemented. Of a model with a vision
/// or an audio tower, it reads the text model.
ModelSpec read_spec(const JsonField& whole, TensorHints hints = {});

/// What `read_spec` reads back as `spec`.
Json write_config(const ModelSpec& spec);

}  // namespace lacuna
