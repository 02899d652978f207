#include <algorithm>
#include <map>

#include "engine/families/family.h"
#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/tbm/blob_header.h"
#include "formats/weights/encoding.h"
#include "tools/cli/engine_options.h"
#include "tools/flag_names.h"

namespace lacuna {
namespace {

double weights_in(const Tensor& tensor) {
  return static_cast<double>(tensor.rows) * static_cast<double>(tensor.cols);
}

double sparsity_of(Pattern pattern) {
  return pattern.m == 0 ? 0 : 1 - static_cast<double>(pattern.n) / pattern.m;
}

Json describe_tensor(const std::string& name, const Tensor& tensor) {
  const uint64_t bytes = stored_bytes(tensor);
  return Json::Object{{"name", name},
                      {"shape", tensor.rows == 1 ? Json::Array{tensor.cols}
                                                 : Json::Array{tensor.rows, tensor.cols}},
                      {"dtype", info(tensor.encoding.dtype).name},
                      {"pattern", pattern_name(tensor.encoding.pattern)},
                      {"layout", layout_name(tensor.encoding.layout)},
                      {"bytes", bytes},
                      {"bits_per_weight", 8 * static_cast<double>(bytes) / weights_in(tensor)}};
}

/// Scripts know the files that are no .tbm as 0.
uint64_t format_version(const Archive& archive) {
  if (archive.container == Container::tbm_1) return 1;
  if (archive.container != Container::tbm_2) return 0;
  return JsonField(archive.index)["format_version"].integer(2, kNewestFormatVersion);
}

/// Shows what it can of a file that is no whole model.
Json describe(const Source& source, const ModelArguments& arguments) {
  Json json = Json::Object{{"format_version", format_version(source.archive)}, {"config", Json()}};
  if (source.archive.container == Container::gguf)
    json.set("gguf_architecture",
             JsonField(source.archive.index)["gguf"]["general.architecture"].string());
  if (source.adapter) json.set("adapter", source.adapter->string());
  std::map<std::string, TensorSpec> specs;
  try {
    const ModelSpec model = settle_spec(source, load_options(arguments));
    for (const TensorSpec& spec : tensor_specs(model)) specs.emplace(spec.name, spec);
    const InstanceOptions options = instance_options(arguments);
    const bool has_integers = std::ranges::any_of(source.archive.tensors, [&](const auto& stored) {
      const auto spec = specs.find(stored.name);
      return spec != specs.end() && is_integer_projection(spec->second, stored.tensor.encoding);
    });
    const Capacity capacity = wanted_capacity(model, has_integers, options);
    Backend backend({}, std::max<size_t>(options.threads, 1));
    json.set("config", write_config(model));
    json.set("context", capacity.context);
    json.set("session_bytes", memory_needed(model, capacity, backend));
  } catch (const Error& error) {
    json.set("problem", with_flag_names(error.what()));
  }
  if (const Json* made = source.archive.index.find("made")) json.set("made", *made);
  json.set("has_tokenizer",
           source.archive.tokenizer ||
               JsonField(source.archive.index)["gguf"]["tokenizer.ggml.tokens"].present());

  Json::Array tensors;
  double weights = 0;
  double pruned = 0;
  uint64_t bytes = 0;
  for (const StoredTensor& stored : source.archive.tensors) {
    Tensor tensor = stored.tensor;
    if (const auto spec = specs.find(stored.name); spec != specs.end()) {
      tensor.rows = spec->second.rows;
      tensor.cols = spec->second.cols;
    }
    tensors.push_back(describe_tensor(stored.name, tensor));
    weights += weights_in(tensor);
    pruned += weights_in(tensor) * sparsity_of(tensor.encoding.pattern);
    bytes += stored_bytes(tensor);
  }
  json.set("weights", static_cast<uint64_t>(weights));
  json.set("weight_bytes", bytes);
  json.set("sparsity", pruned / std::max(weights, 1.0));
  json.set("bits_per_weight", 8 * static_cast<double>(bytes) / std::max(weights, 1.0));
  json.set("tensors", std::move(tensors));
  return json;
}

std::string tensor_table(const JsonField& tensors) {
  std::string table = concat(cell("tensor", 50), cell("shape", 14), cell("type", 8),
                             cell("pattern", 9), cell("layout", 9), "bits\n");
  for (const JsonField& tensor : tensors.items()) {
    std::string shape;
    for (const JsonField& size : tensor["shape"].items()) {
      shape += concat(shape.empty() ? "" : "x", size.integer(0, INT64_MAX));
    }
    table += concat(cell(tensor["name"].string(), 50), cell(shape, 14),
                    cell(tensor["dtype"].string(), 8), cell(tensor["pattern"].string(), 9),
                    cell(tensor["layout"].string(), 9),
                    fixed(tensor["bits_per_weight"].number(), 2), '\n');
  }
  return table;
}

std::string summary(const Json& description) {
  const JsonField json(description);
  std::string text;
  const auto line = [&text](const std::string& label, const auto&... parts) {
    text += concat(cell(label, 26), parts..., '\n');
  };
  const uint64_t version = json["format_version"].integer(0, INT32_MAX);
  line("format", json["gguf_architecture"].present() ? "GGUF, shown as it is once repacked"
                 : version == 0                      ? "safetensors"
                                                     : concat("tbm version ", version));
  if (json["adapter"].present()) line("adapter", json["adapter"].string(), ", not shown");
  if (json["config"].present()) {
    for (const auto& [key, value] : json["config"].object()) line(key, value.dump());
  }
  if (const Json* made = description.find("made")) line("made", made->dump());
  line("tokenizer", json["has_tokenizer"].boolean(false) ? "in the file" : "not in the file");
  line("weights", json["weights"].integer(0, INT64_MAX), ", ",
       fixed(100 * json["sparsity"].number(), 1), "% pruned");
  line("bits per weight", fixed(json["bits_per_weight"].number(), 2));
  line("memory for the weights", size_text(json["weight_bytes"].number()), ", mapped");
  if (json["context"].present()) {
    line("memory for a session", size_text(json["session_bytes"].number()),
         " with a full context of ", json["context"].integer(0, INT64_MAX));
  }
  return text;
}

}  // namespace

void inspect(const ModelArguments& model, bool as_json) {
  const Json json = describe(open_files(find_model(model, Use::weights)), model);
  print(as_json ? json.dump_indented() + '\n'
                : concat(tensor_table(JsonField(json)["tensors"]), '\n', summary(json)));
  if (const Json* problem = json.find("problem")) {
    warn("it cannot run as it is: " + JsonField(*problem).string());
  }
}

}  // namespace lacuna
