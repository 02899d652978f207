#include "engine/load/gguf_archive.h"

#include <algorithm>
#include <cmath>

#include "engine/load/gguf_config.h"
#include "engine/load/inventory.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

/// Makes a vector whose numbers are `change(all the stored ones, index)`.
void change_vector(StoredTensor& stored,
                   std::function<float(std::span<const float>, size_t)> change) {
  const size_t size = stored.tensor.cols;
  stored.make = [size, make = stored.make, change = std::move(change)](size_t, size_t) {
    std::vector<float> before(size);
    decode(make(0, 1).view(), 0, 0, size, before.data());
    std::vector<float> after(size);
    for (size_t i = 0; i < size; ++i) after[i] = change(before, i);
    PackedTensor vector({Dtype::fp32}, 1, size);
    vector.write_values(0, after.data());
    return vector;
  };
  stored.tensor.encoding = {Dtype::fp32};
}

/// Each part is whole rows, so it has whole blocks of any type. A bias has a number for each row.
void unstack(const GgufTensor& whole, std::span<const TensorSpec> parts,
             std::vector<GgufTensor>& tensors) {
  const bool is_bias = whole.name.ends_with(".bias");
  const auto rows_of = [is_bias](const TensorSpec& part) {
    return is_bias ? part.cols : part.rows;
  };
  size_t rows = 0;
  for (const TensorSpec& part : parts) rows += rows_of(part);
  if (is_bias ? whole.rows != 1 || whole.cols != rows || whole.type->block_weights != 1
              : whole.rows != rows) {
    fail(ErrorKind::malformed, "tensor ", quote(whole.name), " has the wrong shape: expected ",
         rows, is_bias ? " floats" : " rows", ", found ", whole.rows, "x", whole.cols);
  }
  const size_t row_bytes = whole.bytes.size() / rows;
  Bytes rest = whole.bytes;
  for (const TensorSpec& part : parts) {
    tensors.push_back({part.name, whole.type, part.rows, is_bias ? part.cols : whole.cols,
                       rest.first(rows_of(part) * row_bytes)});
    rest = rest.subspan(rows_of(part) * row_bytes);
  }
}

std::vector<GgufTensor> unstacked(const std::vector<GgufTensor>& stored, const ModelSpec& spec) {
  std::map<std::string, std::vector<TensorSpec>> stacks;
  for (const Decoder decoder(spec); const TensorSpec& part : decoder.needs.tensors) {
    if (!part.stack.empty()) stacks[part.stack].push_back(part);
  }
  std::vector<GgufTensor> tensors;
  for (const GgufTensor& tensor : stored) {
    if (const auto stack = stacks.find(tensor.name); stack != stacks.end()) {
      unstack(tensor, stack->second, tensors);
    } else {
      tensors.push_back(tensor);
    }
  }
  return tensors;
}

/// The tensors that must be the model's, as the file has them. They have no weights yet.
Archive outline(const GgufFile& file, size_t layers, size_t blocks) {
  Archive archive{Container::gguf};
  for (const GgufTensor& tensor : file.tensors) {
    if (tensor.name == kRopeFactors || tensor.name == kShortRopeFactors ||
        tensor.name == kLongRopeFactors) {
      continue;
    }
    if (const auto layer = layer_of(tensor.name, {.are_of_gguf = true});
        layer >= layers && layer < blocks)
      continue;
    archive.tensors.push_back(
        {tensor.name, {tensor.type->encoding, tensor.rows, tensor.cols}, {tensor.bytes}});
  }
  return archive;
}

}  // namespace

size_t paired_row(size_t row, size_t head_dim) {
  if (head_dim == 0) return row;
  const size_t channel = row % head_dim;
  return row - channel + 2 * (channel % (head_dim / 2)) + channel / (head_dim / 2);
}

BandMaker repacker(const GgufTensor& source, size_t head_dim) {
  return [source, head_dim](size_t first_row, size_t rows) {
    PackedTensor band(source.type->encoding, rows, source.cols);
    for (size_t row = 0; row < rows; ++row) {
      repack_row(*source.type, source.row(paired_row(first_row + row, head_dim)), band, row);
    }
    return band;
  };
}

size_t paired_head_dim(const TensorSpec& tensor, const ModelSpec& spec) {
  if (tensor.kind->change != GgufChange::paired_rows) return 0;
  return spec.layers[tensor.half_layer.value_or(0) / 2].find_attention()->head_dim;
}

StoredTensor restore(const GgufTensor& source, const TensorSpec& wanted, const ModelSpec& spec,
                     bool has_paired_rows) {
  const GgufChange change = wanted.kind->change;
  const size_t head_dim = has_paired_rows ? paired_head_dim(wanted, spec) : 0;
  const bool is_paired = head_dim != 0;
  const Encoding encoding = source.type->encoding;
  StoredTensor stored{.name = wanted.name,
                      .tensor = {encoding, source.rows, source.cols},
                      .payload = {source.bytes},
                      .make = repacker(source, source.rows == 1 ? 0 : head_dim)};
  if (is_paired && source.rows == 1) {
    change_vector(stored, [head_dim](auto all, size_t i) { return all[paired_row(i, head_dim)]; });
  } else if (wanted.role == Role::norm && spec.norm_offset != 0) {
    change_vector(stored,
                  [offset = spec.norm_offset](auto all, size_t i) { return all[i] - offset; });
  } else if (change == GgufChange::negated_exp) {
    change_vector(stored, [](auto all, size_t i) { return std::log(std::max(-all[i], 1e-37F)); });
  } else if (!is_paired && encoding.layout == Layout::flat) {
    stored.tensor.values = source.bytes.data();
    stored.make = nullptr;
  }
  return stored;
}

Archive read_gguf_archive(const std::filesystem::path& path) {
  GgufFile file = read_gguf_file(path);
  return about(path.string(), [&] { return archive_of_gguf(std::move(file)); });
}

Archive archive_of_gguf(GgufFile file) {
  const GgufConfig config = read_gguf_config(file);
  const ModelSpec spec = read_spec(JsonField(config.json));
  ModelSpec as_stored = spec;
  as_stored.names = {.are_of_gguf = true, .renamed = config.renamed, .fused = spec.names.fused};
  file.tensors = unstacked(file.tensors, as_stored);
  const Archive stored = outline(file, spec.layers.size(), config.blocks);
  Inventory(stored).expect_fit(as_stored);

  std::map<std::string_view, const GgufTensor*> sources;
  for (const GgufTensor& tensor : file.tensors) sources[tensor.name] = &tensor;
  const std::vector<TensorSpec> theirs = tensor_specs(as_stored);
  const std::vector<TensorSpec> ours = tensor_specs(spec);
  Archive archive{Container::gguf};
  for (size_t i = 0; i < ours.size(); ++i) {
    archive.tensors.push_back(
        restore(*sources.at(theirs[i].name), theirs[i], spec, config.has_paired_rows));
    archive.tensors.back().name = ours[i].name;
  }
  archive.index = Json::Object{{"architecture", spec.family}, {"config", write_config(spec)}};
  archive.index.set("gguf", std::move(file.metadata));
  archive.files = std::move(file.files);
  return archive;
}

}  // namespace lacuna
