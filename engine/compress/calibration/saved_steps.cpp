#include "engine/compress/calibration/saved_steps.h"

#include <algorithm>

#include "engine/compress/calibration/text.h"
#include "engine/compress/convert.h"
#include "formats/base/json_field.h"
#include "formats/tbm/reader.h"
#include "formats/tbm/writer.h"

namespace lacuna {

namespace fs = std::filesystem;

void save_chunks(const fs::path& path, const Chunks& chunks) {
  OutputFile file(path);
  for (const std::vector<Token>& chunk : chunks) {
    const Bytes bytes(reinterpret_cast<const uint8_t*>(chunk.data()), Tokens(chunk).size_bytes());
    file.write(bytes);
    file.write(std::bit_cast<std::array<uint8_t, sizeof(uint64_t)>>(checksum_of(bytes)));
  }
  file.commit();
}

Chunks read_chunks(const fs::path& path, size_t length) {
  const MappedFile file(path);
  const size_t size = length * sizeof(Token);
  Chunks chunks;
  for (Bytes rest = file.bytes(); !rest.empty(); rest = rest.subspan(size + sizeof(uint64_t))) {
    if (rest.size() < size + sizeof(uint64_t) ||
        checksum_of(rest.first(size)) != load<uint64_t>(&rest[size])) {
      fail(ErrorKind::malformed, path.string(), ": a chunk is damaged");
    }
    std::memcpy(chunks.emplace_back(length).data(), rest.data(), size);
  }
  if (chunks.size() <= kHeldBackChunks) fail(ErrorKind::malformed, path.string(), " is cut short");
  return chunks;
}

void save_pruned_parts(const fs::path& path, const std::vector<PrunedParts>& layers) {
  Json::Array rows;
  for (const PrunedParts& layer : layers) rows.push_back(Json::array_of(layer));
  OutputFile file(path);
  file.write(as_bytes(Json(Json::Object{{"pruned", rows}}).dump()));
  file.commit();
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
