#include "engine/compress/saved_steps.h"

#include "formats/base/json_field.h"
#include "formats/tbm/reader.h"
#include "formats/tbm/writer.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

std::string checksum_text(const Json& value) { return concat(checksum_of(as_bytes(value.dump()))); }

void save_json(const fs::path& path, const char* key, const Json& value) {
  OutputFile file(path);
  file.write(as_bytes(Json(Json::Object{{key, value}, {"checksum", checksum_text(value)}}).dump()));
  file.commit();
}

Json read_json(const fs::path& path, const char* key) {
  // The most tokens that can be asked for are more than a JSON file may usually have.
  const MappedFile file(path);
  const Json json = Json::parse(as_text(file.bytes()), file.bytes().size());
  const Json* value = json.find(key);
  if (value == nullptr || JsonField(json)["checksum"].string() != checksum_text(*value)) {
    fail(ErrorKind::malformed, path.string(), " is damaged");
  }
  return *value;
}

}  // namespace

void save_chunks(const fs::path& path, const Chunks& chunks) {
  Json::Array arrays;
  for (const std::vector<Token>& chunk : chunks) arrays.push_back(Json::array_of(chunk));
  save_json(path, "chunks", arrays);
}

Chunks read_chunks(const fs::path& path, const ModelSpec& spec, size_t length, size_t count) {
  const Json json = read_json(path, "chunks");
  const JsonField root(json, path.string());
  Chunks chunks;
  for (const JsonField& chunk : root.items(count)) {
    std::vector<Token>& tokens = chunks.emplace_back();
    for (const JsonField& token : chunk.items()) {
      tokens.push_back(static_cast<Token>(token.count(0, spec.vocabulary - 1)));
    }
    if (tokens.size() != length) chunk.reject(concat(length, " tokens"));
  }
  if (chunks.size() != count) root.reject(concat(count, " chunks"));
  return chunks;
}

void save_sensitivities(const fs::path& path, const Sensitivities& sensitivities) {
  save_json(path, "tensors", Json::Object(sensitivities.begin(), sensitivities.end()));
}

Sensitivities read_sensitivities(const fs::path& path, const ModelSpec& spec,
                                 bool only_projections) {
  const Json json = read_json(path, "tensors");
  const JsonField root(json, path.string());
  Sensitivities sensitivities;
  for (const TensorSpec& tensor : tensor_specs(spec)) {
    if (only_projections ? tensor.role != Role::projection : is_small(tensor.role)) continue;
    sensitivities[tensor.name] = root[tensor.name].number();
  }
  return sensitivities;
}

void save_tensor(const fs::path& path, const PackedTensor& tensor) {
  const Tensor& view = tensor.view();
  TbmWriter writer(path, kNewestFormatVersion);
  writer.add_tensor("tensor", view.encoding, view.rows, view.cols, tensor.bytes());
  writer.finish(Json::Object{});
}

Source read_tensors(const fs::path& path) {
  Source saved{path.string(), read_tbm_file(path)};
  expect_undamaged(saved);
  return saved;
}

const Tensor& saved_tensor(const Source& saved, size_t index, size_t rows, size_t cols) {
  const std::vector<StoredTensor>& tensors = saved.archive.tensors;
  if (index >= tensors.size() || tensors[index].tensor.rows != rows ||
      tensors[index].tensor.cols != cols) {
    fail(ErrorKind::malformed, saved.name, " is the work on another model");
  }
  return tensors[index].tensor;
}

}  // namespace lacuna
