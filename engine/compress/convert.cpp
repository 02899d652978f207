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

const char* method_name(const Recipe& recipe, const Source& source) {
  if (recipe.method == Method::calibrated) return "calibrated";
  if (recipe.method == Method::quick) return "quick";
  if (recipe.sparsity.m != 0) return "magnitude";
  if (recipe.dtype || recipe.size) return "rounded";
  return source.adapter ? "merged" : "lossless";
}

Json describe(const Recipe& recipe, const Source& source) {
  Json json = Json::Object{{"program", "lacuna " LACUNA_VERSION}};
  if (recipe.dtype) json.set("dtype", info(*recipe.dtype).name);
  if (recipe.sparsity.m != 0) json.set("sparsity", pattern_name(recipe.sparsity));
  json.set("method", method_name(recipe, source));
  if (source.adapter) json.set("has_adapter", true);
  if (recipe.measures()) {
    const CalibrationOptions& options = recipe.calibration;
    Json calibration = Json::Object{{"text", options.text ? "given" : "generated"},
                                    {"seed", options.seed},
                                    {"sparse_fraction", options.sparse_fraction}};
    if (options.tokens || recipe.method == Method::calibrated) {
      calibration.set("tokens", options.tokens.value_or(kUsualCalibrationTokens));
    }
    json.set("calibration", std::move(calibration));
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

bool has_tokenizer(const TextFiles& text, const Recipe& recipe) {
  return recipe.format_version > 1 && !text.tokenizer.empty();
}

/// These return the type that the tensor was written in.
Dtype write_packed(const TensorSpec& spec, const PackedTensor& packed, TbmWriter& writer) {
  writer.add_tensor(spec.name, packed.view().encoding, spec.rows, spec.cols, packed.bytes());
  return packed.view().encoding.dtype;
}

Dtype write_recoded(const ModelTensor& source, const Recoding& recoding, ThreadPool& pool,
                    TbmWriter& writer) {
  const Tensor& tensor = source.tensor;
  const std::string& name = source.spec.name;
  const Dtype dtype = tensor.encoding.dtype;
  // GGUF's types pass through, however large the tensor is.
  if (source.make && info(dtype).is_integer && dtype == recoding.dtype &&
      recoding.prune_to.m == 0 && lowest_version(tensor.encoding) <= recoding.format_version) {
    writer.add_tensor(name, tensor.encoding, tensor.rows, tensor.cols,
                      [&](const auto& write) { make_bands(tensor, source.make, pool, write); });
    return dtype;
  }
  const ReadyTensor ready(tensor, source.make, pool);
  const PackedTensor packed =
      about("tensor " + quote(name), [&] { return recode(ready.view(), recoding, pool); });
  return write_packed(source.spec, packed, writer);
}

Recoding recoding_of(const ModelTensor& source, const ModelSpec& model, const Recipe& recipe) {
  const Role role = source.spec.role;
  return {.dtype = choose_dtype(recipe, model, role, source.tensor.encoding),
          .prune_to = role == Role::projection ? recipe.sparsity : Pattern{},
          .format_version = recipe.format_version};
}

}  // namespace

ModelSpec written_spec(const Checkpoint& checkpoint) {
  ModelSpec spec = checkpoint.spec;
  spec.ties_embeddings = has_redundant_head(checkpoint);
  return spec;
}

void protect_sources(const std::vector<fs::path>& sources, const fs::path& output, bool is_forced) {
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
  const auto lies_beside = [&](const fs::path& source) {
    return is_same_file((is_folder(source) ? source : source.parent_path()) / ".",
                        output.parent_path() / ".");
  };
  if (is_forced && std::ranges::none_of(sources, lies_beside)) return;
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
                 const TensorMaker& make) {
  expect_undamaged(checkpoint.source);
  const ModelSpec model = written_spec(checkpoint);
  const Json index = make_index(model, text, recipe, checkpoint.source);

  double all_weights = 0;
  const auto weights_in = [](const TensorSpec& spec) {
    return static_cast<double>(spec.rows) * static_cast<double>(spec.cols);
  };
  for (const TensorSpec& spec : tensor_specs(model)) all_weights += weights_in(spec);
  auto progress = reporter.start("Converting", all_weights);

  TbmWriter writer(output, recipe.format_version);
  std::optional<std::string> substitute;
  for (const ModelTensor& tensor : checkpoint.tensors) {
    const TensorSpec& spec = tensor.spec;
    if (spec.role == Role::head && model.ties_embeddings) continue;
    const std::optional<PackedTensor> made =
        make ? about("tensor " + quote(spec.name), [&] { return make(tensor); }) : std::nullopt;
    const Dtype written =
        made ? write_packed(spec, *made, writer)
             : write_recoded(tensor, recoding_of(tensor, model, recipe), pool, writer);
    if (recipe.dtype && spec.role == Role::projection && written != *recipe.dtype) {
      substitute = concat("The sparse tensors are stored in ", info(written).name, ", since ",
                          info(*recipe.dtype).name, " has no sparse form and would be no smaller");
    }
    progress->advance(weights_in(spec));
  }
  if (has_tokenizer(text, recipe)) writer.add_tokenizer(write_tokenizer(text));
  writer.finish(index);
  progress.reset();
  if (substitute) reporter.note(*substitute);
}

uint64_t file_bytes(const Checkpoint& checkpoint, const TextFiles& text, const Recipe& recipe,
                    const std::function<Encoding(const ModelTensor&)>& encoding_of) {
  const ModelSpec model = written_spec(checkpoint);
  TbmContents contents(recipe.format_version);
  for (const ModelTensor& tensor : checkpoint.tensors) {
    if (tensor.spec.role == Role::head && model.ties_embeddings) continue;
    contents.add_tensor(tensor.spec.name, encoding_of(tensor), tensor.spec.rows, tensor.spec.cols);
  }
  if (has_tokenizer(text, recipe)) contents.add_tokenizer(write_tokenizer(text));
  contents.finish(make_index(model, text, recipe, checkpoint.source));
  return contents.size();
}

}  // namespace lacuna
