#include "engine/compress/convert.h"

#include <algorithm>

#include "engine/compress/recode.h"
#include "engine/load/model_index.h"
#include "engine/load/ready_tensor.h"
#include "engine/load/repairs.h"
#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "formats/safetensors/reader.h"
#include "formats/tbm/writer.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing);
}

/// Some tools save a tied head a second time.
bool has_redundant_head(const Checkpoint& checkpoint) {
  if (checkpoint.spec.ties_embeddings) return true;
  const ModelTensor& head = checkpoint.tensors.back();
  for (size_t row = 0; row < head.spec.rows; row += PackedTensor::kRowsPerWriter) {
    const size_t rows = std::min(PackedTensor::kRowsPerWriter, head.spec.rows - row);
    if (head.decode_band(row, rows) != checkpoint.tensors.front().decode_band(row, rows)) {
      return false;
    }
  }
  return head.tensor.encoding.dtype != Dtype::fp64;
}

Json describe(const Recipe& recipe, const Source& source) {
  Json json = Json::Object{{"program", "lacuna " LACUNA_VERSION}};
  if (recipe.dtype) json.set("dtype", info(*recipe.dtype).name);
  if (recipe.sparsity.m != 0) json.set("sparsity", pattern_name(recipe.sparsity));
  json.set("method", recipe.calibration       ? "calibrated"
                     : recipe.sparsity.m != 0 ? "magnitude"
                     : recipe.dtype           ? "rounded"
                     : source.adapter         ? "merged"
                                              : "lossless");
  if (source.adapter) json.set("has_adapter", true);
  if (recipe.calibration) {
    json.set("calibration", Json::Object{{"text", recipe.calibration->text ? "given" : "generated"},
                                         {"tokens", recipe.calibration->tokens},
                                         {"seed", recipe.calibration->seed},
                                         {"sparse_fraction", recipe.calibration->sparse_fraction}});
  }
  if (const Json* earlier = source.archive.index.find("made")) {
    // One step back is enough to tell that the source was lossy, and the nesting stays bounded.
    Json step = *earlier;
    step.set("from", Json());
    json.set("from", std::move(step));
  }
  return json;
}

Json make_index(const ModelSpec& model, const TextFiles& text, const Recipe& recipe,
                const Source& source) {
  if (recipe.format_version == 1) {
    return Json::Object{{"architecture", "llama"}, {"config", write_version_1_config(model)}};
  }
  Json index = model_index(model, text);
  index.set("made", describe(recipe, source));
  return index;
}

void write_tensor(const ModelTensor& source, const Recoding& recoding, ThreadPool& pool,
                  TbmWriter& writer) {
  const Tensor& tensor = source.tensor;
  const std::string& name = source.spec.name;
  const Dtype dtype = tensor.encoding.dtype;
  // GGUF's types pass through, however large the tensor is.
  if (source.make && info(dtype).is_integer && dtype == recoding.dtype &&
      recoding.prune_to.m == 0) {
    return writer.add_tensor(
        name, tensor.encoding, tensor.rows, tensor.cols,
        [&](const auto& write) { make_bands(tensor, source.make, pool, write); });
  }
  const ReadyTensor ready(tensor, source.make, pool);
  const PackedTensor packed =
      about("tensor " + quote(name), [&] { return recode(ready.view(), recoding, pool); });
  writer.add_tensor(name, packed.view().encoding, source.spec.rows, source.spec.cols,
                    packed.bytes());
}

}  // namespace

void protect_sources(const std::vector<fs::path>& sources, const fs::path& output) {
  if (is_folder(output)) {
    fail(ErrorKind::invalid_argument, output.string(), " is a folder; name the file to write");
  }
  if (!is_file(output)) return;
  for (const fs::path& source : sources) {
    const bool reads_tbm = !is_file(source / "manifest.json") &&
                           !is_file(source / kSafetensorsFile) &&
                           !is_file(source / kSafetensorsIndexFile);
    const bool is_in_source =
        is_same_file(source / "model.tbm", output) ||
        (output.filename() == "model.tbm" && is_same_file(source, output.parent_path() / ".."));
    if (is_same_file(source, output) || (reads_tbm && is_in_source)) {
      fail(ErrorKind::invalid_argument, output.string(),
           ": the output is the same file as the input; choose another name");
    }
  }
  for (const char* extension : {".safetensors", ".gguf", ".json", ".jinja", ".tb"}) {
    if (output.extension() != extension) continue;
    fail(ErrorKind::invalid_argument, output.string(),
         " exists, and may be a part of the input; choose a name that ends in .tbm");
  }
}

void expect_undamaged(const Source& source) {
  for (const MappedFile& file : source.archive.files) file.expect_full_read();
  for (const StoredTensor& stored : source.archive.tensors) {
    about(concat(source.name, ": ", quote(stored.name)), [&] {
      stored.verify();
      if (!stored.payload.checksum && stored.tensor.encoding.layout == Layout::compact) {
        check_compact_masks(stored.tensor);
      }
    });
  }
  if (!source.archive.tokenizer) return;
  about(concat(source.name, ": the tokenizer"), [&] { source.archive.tokenizer->verify(); });
}

void write_model(const Checkpoint& checkpoint, const TextFiles& text, const Recipe& recipe,
                 const fs::path& output, ThreadPool& pool, const Reporter& reporter,
                 const Replacements& replacements) {
  expect_undamaged(checkpoint.source);
  ModelSpec model = checkpoint.spec;
  model.ties_embeddings = has_redundant_head(checkpoint);
  const Json index = make_index(model, text, recipe, checkpoint.source);

  double all_weights = 0;
  const auto weights_in = [](const TensorSpec& spec) {
    return static_cast<double>(spec.rows) * static_cast<double>(spec.cols);
  };
  for (const TensorSpec& spec : tensor_specs(model)) all_weights += weights_in(spec);
  const auto progress = reporter.start("Converting", all_weights);

  TbmWriter writer(output, recipe.format_version);
  for (const auto& [spec, original, make] : checkpoint.tensors) {
    if (spec.role == Role::head && model.ties_embeddings) continue;
    const auto replacement = replacements.find(spec.name);
    const bool is_replaced = replacement != replacements.end();
    const Tensor& tensor = is_replaced ? replacement->second : original;
    // Pruning a fitted float tensor again changes no weight, and keeps its pattern's name.
    const Pattern pattern = !is_replaced                             ? recipe.sparsity
                            : info(tensor.encoding.dtype).is_integer ? Pattern{}
                                                                     : tensor.encoding.pattern;
    const Recoding recoding{
        .dtype = choose_dtype(recipe, model, spec.role, original.encoding.dtype),
        .prune_to = spec.role == Role::projection ? pattern : Pattern{},
        .format_version = recipe.format_version};
    write_tensor({spec, tensor, is_replaced ? nullptr : make}, recoding, pool, writer);
    progress->advance(weights_in(spec));
  }
  if (recipe.format_version > 1 && !text.tokenizer.empty())
    writer.add_tokenizer(write_tokenizer(text));
  writer.finish(index);
}

}  // namespace lacuna
