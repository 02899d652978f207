#include "tools/hub/model_facts.h"

#include <map>

#include "engine/load/loaded_model.h"
#include "formats/base/utf8.h"
#include "formats/gguf/reader.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

class TensorTally {
 public:
  explicit TensorTally(ModelFacts& facts) : facts_(facts) {}

  void add(const std::string& name, const std::string& type, uint64_t rows, uint64_t cols) {
    facts_.tensors.emplace_back(
        Json::Object{{"name", repair_utf8(name)},
                     {"type", type},
                     {"shape", rows == 1 ? Json::Array{cols} : Json::Array{cols, rows}}});
    facts_.parameters += rows * cols;
    const uint64_t count = weights_[type] += rows * cols;
    if (count > weights_[facts_.weight_type]) facts_.weight_type = type;
  }

 private:
  ModelFacts& facts_;
  std::map<std::string, uint64_t> weights_;
};

/// GGUF's strings are raw bytes.
Json as_valid_text(const Json& value) {
  if (const auto* text = value.get<std::string>()) return repair_utf8(*text);
  if (value.get<Json::Array>() == nullptr) return value;
  Json::Array items;
  for (const Json& item : *value.get<Json::Array>()) items.push_back(as_valid_text(item));
  return items;
}

ModelFacts facts_of_gguf(const std::filesystem::path& path, bool wants_vocabulary) {
  ModelFacts facts{"gguf"};
  GgufFile file;
  try {
    file = read_gguf_file(path);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    file.metadata = read_gguf_metadata(MappedFile(path).bytes());
  }
  const JsonField metadata(file.metadata);
  facts.family = repair_utf8(metadata["general.architecture"].string(""));
  for (const auto& [key, value] : metadata.object()) {
    if (key == "general.name" || key == "tokenizer.chat_template") continue;
    const bool is_long = key.starts_with("tokenizer.") && value.get<Json::Array>() != nullptr &&
                         !key.ends_with("_ids");
    facts.metadata.set(repair_utf8(key),
                       is_long && !wants_vocabulary ? Json() : as_valid_text(value));
  }
  TensorTally tally(facts);
  for (const GgufTensor& tensor : file.tensors) {
    tally.add(tensor.name, std::string(tensor.type->name), tensor.rows, tensor.cols);
  }
  return facts;
}

ModelFacts facts_of_source(const Source& source) {
  const ModelSpec spec = settle_spec(source, {});
  ModelFacts facts{source.archive.container == Container::safetensors ? "safetensors" : "tbm",
                   spec.family};
  facts.metadata = Json::Object{{"general.architecture", facts.family},
                                {facts.family + ".block_count", spec.layers.size()},
                                {facts.family + ".context_length", spec.trained_context},
                                {facts.family + ".embedding_length", spec.hidden_size},
                                {facts.family + ".vocab_size", spec.vocabulary}};
  TensorTally tally(facts);
  for (const StoredTensor& stored : source.archive.tensors) {
    const Tensor& tensor = stored.tensor;
    tally.add(stored.name, std::string(info(tensor.encoding.dtype).name), tensor.rows, tensor.cols);
  }
  return facts;
}

}  // namespace

ModelFacts read_model_facts(const std::filesystem::path& model, bool wants_vocabulary) {
  ModelFacts facts = is_gguf_file(model) ? facts_of_gguf(model, wants_vocabulary)
                                         : facts_of_source(open_source(model));
  facts.metadata.set("general.parameter_count", facts.parameters);
  return facts;
}

TextFacts read_text_facts(const std::filesystem::path& model,
                          const std::optional<std::string>& chat_template) try {
  const Source source = open_source(model);
  TextPlaces places = source.text_places();
  places.chat_template = chat_template.value_or("");
  const TextFiles files = read_text_files(places);
  const TextCodec codec(files);
  TextFacts facts{.can_generate = !settle_spec(source, {}).lacks_head,
                  .has_pooling = states_pooling(files.embedding),
                  .can_chat = codec.can_chat(),
                  .can_think = codec.thinking_format() != nullptr,
                  .chat_template = repair_utf8(files.chat_template)};
  if (const InfillFormat* format = find_infill_format(codec.tokenizer())) {
    facts.infill_markers = {std::string(format->prefix), std::string(format->suffix),
                            std::string(format->middle)};
  }
  return facts;
} catch (const Error& error) {
  if (error.kind() == ErrorKind::memory) throw;
  return {};
}

}  // namespace lacuna
