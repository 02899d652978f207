// What a model's files say of it, without its weights being read or repacked.
#pragma once

#include <filesystem>
#include <optional>

#include "formats/base/json.h"

namespace lacuna {

struct ModelFacts {
  std::string format = {};  ///< gguf, tbm or safetensors.
  std::string family = {};
  std::string weight_type = {};  ///< Of most of the weights.
  uint64_t parameters = 0;
  Json metadata = Json::Object{};  ///< By GGUF's keys.
  Json::Array tensors = {};        ///< Each has a `name`, a `type`, and a `shape` in GGUF's order.
};

/// The vocabulary's long lists are null, unless they are wanted.
ModelFacts read_model_facts(const std::filesystem::path& model, bool wants_vocabulary = false);

struct TextFacts {
  bool can_generate = false;
  bool has_pooling = false;
  bool can_chat = false;
  bool can_think = false;
  std::string chat_template = {};
  std::vector<std::string> infill_markers = {};  ///< Of the prefix, the suffix and the middle.
};

/// It builds the tokenizer. A model that Lacuna cannot run can do nothing.
TextFacts read_text_facts(const std::filesystem::path& model,
                          const std::optional<std::string>& chat_template);

}  // namespace lacuna
