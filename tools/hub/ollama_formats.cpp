// From Ollama's Go templates and renderers to the formats that Lacuna knows by name.
#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/gguf/reader.h"
#include "tools/hub/ollama_store.h"

namespace lacuna {
namespace {

bool has_own_template(const std::filesystem::path& weights) {
  const MappedFile file(weights);
  return about(weights.string(), [&] {
    const Json metadata = read_gguf_metadata(file.bytes());
    return !JsonField(metadata)["tokenizer.chat_template"].string("").empty();
  });
}

}  // namespace

std::optional<std::string> chat_template_for(const OllamaModel& model) {
  if (has_own_template(model.weights)) return std::nullopt;
  if (model.modelfile.go_template.find("<|im_start|>") != std::string::npos) return "chatml";
  return std::nullopt;
}

}  // namespace lacuna
