#include "engine/load/embedding_files.h"

#include <algorithm>

#include "engine/load/pooling.h"
#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

/// Of a large file, only these keys matter.
void keep_keys(const fs::path& path, std::initializer_list<const char*> keys, Json& files) {
  with_json_file(path, [&](const JsonField& json) {
    Json kept;
    for (const char* key : keys) {
      if (json[key].present()) kept.set(key, json[key].value());
    }
    if (!kept.is_null()) files.set(path.filename().string(), std::move(kept));
  });
}

}  // namespace

bool is_module(const JsonField& entry, std::string_view name) {
  // The packages between these two parts differ by version.
  const std::string& type = entry["type"].string();
  return type.starts_with("sentence_transformers.") && type.ends_with(concat('.', name));
}

std::string pooling_file(const JsonField& modules) {
  for (const JsonField& entry : modules.items()) {
    if (is_module(entry, "Pooling")) return concat(entry["path"].string(), "/config.json");
  }
  return "";
}

Json read_embedding_files(const fs::path& folder) try {
  Json files;
  keep_keys(folder / "config.json", {"auto_map", "use_bidirectional_attention"}, files);
  // As in sentence-transformers, its other files count only beside this one.
  if (!is_file(folder / kModulesFile)) return files;
  for (const char* name : {kModulesFile, kTransformerFile, kPromptsFile}) {
    if (is_file(folder / name)) files.set(name, Json::parse_file(folder / name));
  }
  keep_keys(folder / "tokenizer_config.json", {"model_max_length", "truncation_side"}, files);
  const std::string pooling = pooling_file(JsonField(files)[kModulesFile]);
  if (!pooling.empty()) files.set("pooling", Json::parse_file(path_within(folder, pooling)));
  return files;
} catch (const Error& error) {
  return Json::Object{{"fault", repair_utf8(error.what())}};
}

Json read_gguf_pooling(const JsonField& metadata) {
  constexpr int kNone = 0;
  constexpr int kRank = 4;
  const JsonField type =
      metadata[concat(metadata["general.architecture"].string(""), ".pooling_type")];
  if (!type.present()) return {};
  const int64_t code = type.is<int64_t>() ? *type.value().get<int64_t>() : -1;
  if (code == kNone) return {};
  const auto* known = std::ranges::find(kPoolings, code, &PoolingInfo::gguf_code);
  const std::string mode = known != std::end(kPoolings) ? std::string(known->name)
                           : code == kRank              ? "rank"
                                                        : "pooling_type " + type.value().dump();
  return Json::Object{{"pooling", Json::Object{{"pooling_mode", mode}}}};
}

}  // namespace lacuna
