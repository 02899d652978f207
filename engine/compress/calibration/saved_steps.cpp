#include "engine/compress/calibration/saved_steps.h"

#include <algorithm>

#include "engine/compress/calibration/text.h"
#include "engine/compress/convert.h"
#include "formats/base/json_field.h"
#include "formats/tbm/reader.h"
#include "formats/tbm/writer.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

template <class Rows>
void save_rows(const fs::path& path, const char* name, const Rows& rows) {
  Json::Array arrays;
  for (const auto& row : rows) arrays.push_back(Json::array_of(row));
  OutputFile file(path);
  file.write(as_bytes(Json(Json::Object{{name, arrays}}).dump()));
  file.commit();
}

}  // namespace

void save_chunks(const fs::path& path, const Chunks& chunks) { save_rows(path, "chunks", chunks); }

void save_pruned_parts(const fs::path& path, const std::vector<PrunedParts>& layers) {
  save_rows(path, "pruned", layers);
}

Chunks read_chunks(const fs::path& path, const ModelSpec& spec, size_t length) {
  // The most tokens that can be asked for are more than a JSON file may usually have.
  const MappedFile file(path);
  const size_t max_values = file.bytes().size();
  const Json json = Json::parse(as_text(file.bytes()), max_values);
  const JsonField root(json, path.string());
  Chunks chunks;
  for (const JsonField& chunk : root["chunks"].items(max_values)) {
    std::vector<Token>& tokens = chunks.emplace_back();
    for (const JsonField& token : chunk.items()) {
      tokens.push_back(static_cast<Token>(token.count(0, spec.vocabulary - 1)));
    }
    if (tokens.size() != length) chunk.reject(concat(length, " tokens"));
  }
  if (chunks.size() <= kHeldBackChunks) root["chunks"].reject("more chunks");
  return chunks;
}

std::vector<PrunedParts> read_pruned_parts(const fs::path& path, const ModelSpec& spec) {
  const Json json = Json::parse_file(path);
  const JsonField root(json, path.string());
  std::vector<PrunedParts> layers;
  const std::vector<JsonField> rows = root["pruned"].items();
  if (rows.size() != spec.layers.size()) root["pruned"].reject("a row for each layer");
  for (const JsonField& row : rows) {
    const std::vector<JsonField> flags = row.items();
    if (flags.size() != projections_of(spec, layers.size()).size())
      row.reject("a flag for each projection");
    std::ranges::transform(flags, std::back_inserter(layers.emplace_back()),
                           [](const JsonField& flag) { return flag.boolean(false); });
  }
  return layers;
}

Source read_layer(const fs::path& path) {
  Source saved{path.string(), read_tbm_file(path)};
  expect_undamaged(saved);
  return saved;
}

}  // namespace lacuna
