#include "engine/load/source.h"

#include <algorithm>

#include "engine/load/adapter_config.h"
#include "engine/load/gguf_archive.h"
#include "engine/load/repack_cache.h"
#include "engine/load/text_model.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "formats/safetensors/bitmask_tensors.h"
#include "formats/safetensors/reader.h"
#include "formats/tbm/reader.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    // macOS leaves a hidden "._name" beside each file that it copies to a card.
    if (!entry->path().filename().string().starts_with('.')) paths.push_back(entry->path());
    if (paths.size() > kMaxTensors) break;
  }
  if (error) fail(ErrorKind::io, folder.string(), ": ", error.message());
  std::ranges::sort(paths);
  return paths;
}

void merge(std::optional<Archive>& whole, Archive&& part) {
  if (!whole) {
    whole = std::move(part);
    return;
  }
  whole->absorb(std::move(part));
  // As Tensorbit's merge script does: no shard's config speaks for the whole.
  if (whole->container == Container::tbm_1) {
    whole->index.set("config", Json::Object{{"num_layers", whole->tensors.size()}});
  }
}

/// A copy of a folder in Hugging Face's cache has such links. Each counts as a missing file.
void warn_of_broken_links(const fs::path& folder, std::vector<std::string>& warnings) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code ignored; entry->is_symlink(ignored) && !entry->exists(ignored)) {
      warnings.push_back(concat(entry->path().string(), " is a link to a file that is not there"));
    }
  }
}

/// Saving one file leaves an earlier index in place. As in transformers, the file counts.
Archive read_safetensors_folder(const fs::path& folder, std::vector<std::string>& warnings) {
  const fs::path index = folder / kSafetensorsIndexFile;
  if (!is_file(folder / kSafetensorsFile)) return read_safetensors_shards(index);
  if (has_all_shards(index)) {
    const std::vector<std::string> shards = shard_names(index);
    if (std::ranges::count(shards, kSafetensorsFile) == 0) {
      warnings.push_back(unused_shards_warning(folder.string()));
    } else if (shards.size() > 1) {
      return read_safetensors_shards(index);
    }
  }
  return read_safetensors_file(folder / kSafetensorsFile);
}

std::optional<Archive> read_tensorbit_folder(const fs::path& folder) {
  if (is_file(folder / "manifest.json")) return read_manifest(folder / "manifest.json");
  if (is_file(folder / "model.tbm")) return read_tbm_file(folder / "model.tbm");
  std::optional<Archive> whole;
  for (const fs::path& path : list_folder(folder)) {
    if (path.extension() == ".tb") merge(whole, read_tb_file(path));
  }
  return whole;
}

/// Not a vision tower, an adapter or an importance matrix. What is damaged is reported when it is
/// opened.
bool holds_language_model(const fs::path& gguf) try {
  const Json metadata = read_gguf_metadata(MappedFile(gguf).bytes());
  return JsonField(metadata)["general.type"].string("model") == "model" &&
         JsonField(metadata)["general.architecture"].string("") != "clip";
} catch (const Error&) {
  return true;
}

/// A split model counts once.
std::vector<fs::path> gguf_models_in(const fs::path& folder) {
  std::vector<fs::path> models;
  for (const fs::path& path : list_folder(folder)) {
    if (lower_case(path.extension().string()) != ".gguf" || !is_file(path)) continue;
    const fs::path first = gguf_part_paths(path).front();
    if (std::ranges::count(models, first) == 0 && holds_language_model(first)) {
      models.push_back(first);
    }
  }
  return models;
}

Archive read_model_folder(const fs::path& folder, std::vector<std::string>& warnings) {
  if (!is_file(folder / "manifest.json") &&
      (is_file(folder / kSafetensorsFile) || is_file(folder / kSafetensorsIndexFile))) {
    warn_of_broken_links(folder, warnings);
    return read_safetensors_folder(folder, warnings);
  }
  std::optional<Archive> whole = read_tensorbit_folder(folder);
  if (whole) return std::move(*whole);
  for (const fs::path& path : list_folder(folder)) {
    if (!is_folder(path) || !(is_file(path / "model.tbm") ||
                              std::ranges::any_of(list_folder(path), [](const fs::path& file) {
                                return file.extension() == ".tb";
                              }))) {
      continue;
    }
    if (std::optional<Archive> shard = read_tensorbit_folder(path)) merge(whole, std::move(*shard));
  }
  if (whole) return std::move(*whole);
  if (const std::vector<fs::path> models = gguf_models_in(folder); !models.empty()) {
    fail(ErrorKind::io, folder.string(), " is a folder with ", models.size(),
         " models; name a GGUF file in it, such as ", models.front().string());
  }
  fail(ErrorKind::io, folder.string(), ": no model in this folder; expected manifest.json, ",
       kSafetensorsFile, ", ", kSafetensorsIndexFile,
       ", a language model in GGUF, model.tbm or .tb files",
       is_file(folder / "pytorch_model.bin") ? "; save pytorch_model.bin as safetensors" : "");
}

Archive read_file(const fs::path& path, const SourceOptions& options) {
  if (is_gguf_file(path)) {
    return options.cache_folder ? open_repacked(path, *options.cache_folder, options.reporter)
                                : read_gguf_archive(path);
  }
  if (path.filename() == "manifest.json") return read_manifest(path);
  if (path.filename() == kSafetensorsIndexFile) return read_safetensors_shards(path);
  if (path.extension() == ".safetensors") return read_safetensors_file(path);
  if (path.extension() == ".tb") return read_tb_file(path);
  return read_tbm_file(path);
}

Source open_weights(const fs::path& named, const SourceOptions& options) {
  const fs::path path = model_file_in(named);
  std::vector<std::string> warnings;
  Source source = is_folder(path)
                      ? Source{path.string(), read_model_folder(path, warnings), path}
                      : Source{path.string(), read_file(path, options), path.parent_path()};
  source.warnings = std::move(warnings);
  if (source.archive.container != Container::safetensors) return source;
  about(source.name, [&] {
    join_bitmask_tensors(source.archive);
    keep_text_model(source);
  });
  return source;
}

fs::path find_base(const fs::path& adapter) {
  const AdapterConfig config(adapter);
  if (const std::optional<fs::path> base = config.find_base()) return *base;
  fail(ErrorKind::io, adapter.string(), " has only an adapter, and its base model ",
       quote(config.base()), " is not at that path; open the base model, and pass this folder as ",
       "`adapter_path`");
}

void warn_of_adapters(Source& source) {
  const JsonField index(source.archive.index);
  const Container container = source.archive.container;
  if (source.adapter && container == Container::tbm_2 && index["made"].is<Json::Object>() &&
      index["made"]["has_adapter"].present()) {
    source.warnings.push_back(concat(source.name, " already has an adapter merged into it"));
  }
  const bool is_converted = container == Container::tbm_1 ||
                            (container == Container::tbm_2 && !index[kRepackedKey].present());
  if (is_converted) return;
  std::error_code error;
  if (source.adapter && fs::equivalent(*source.adapter, source.folder.value_or("") / ".", error))
    return;
  for (const char* file : {kAdapterConfigFile, kAdapterWeightsFile, "adapter_model.bin"}) {
    if (const auto adapter = source.find_beside(file)) {
      return source.warnings.push_back(
          concat("the adapter of ", adapter->string(), " is not applied"));
    }
  }
}

}  // namespace

TextPlaces Source::text_places(std::optional<fs::path> tokenizer,
                               std::optional<fs::path> config) const {
  return {&archive, folder, std::move(tokenizer), std::move(config),
          adapter && is_folder(*adapter) ? adapter : std::nullopt};
}

std::optional<fs::path> Source::find_beside(std::string_view file) const {
  if (!folder || !is_file(*folder / file)) return std::nullopt;
  return *folder / file;
}

bool has_only_adapter(const fs::path& folder) {
  const auto has = [&folder](const char* file) { return is_file(folder / file); };
  return has(kAdapterConfigFile) && !has(kSafetensorsFile) && !has(kSafetensorsIndexFile);
}

fs::path model_file_in(const fs::path& path) {
  if (!is_folder(path)) return path;
  for (const char* other : {"manifest.json", kSafetensorsFile, kSafetensorsIndexFile,
                            kAdapterConfigFile, "model.tbm"}) {
    if (is_file(path / other)) return path;
  }
  const auto is_tb = [](const fs::path& file) { return file.extension() == ".tb"; };
  if (std::ranges::any_of(list_folder(path), is_tb)) return path;
  const std::vector<fs::path> models = gguf_models_in(path);
  return models.size() == 1 ? models.front() : path;
}

Source open_source(const fs::path& path, const SourceOptions& options) {
  const bool is_adapter = has_only_adapter(path);
  if (is_adapter && options.adapter) {
    fail(ErrorKind::invalid_argument, path.string(), " is an adapter, and only one can be applied");
  }
  Source source = open_weights(is_adapter ? find_base(path) : path, options);
  source.adapter = options.adapter;
  const bool is_unmerged = is_adapter || source.archive.container == Container::safetensors;
  if (!source.adapter && is_unmerged && is_file(path / kAdapterConfigFile)) source.adapter = path;
  warn_of_adapters(source);
  return source;
}

std::string unused_shards_warning(std::string_view place) {
  return concat(place, " has both ", kSafetensorsFile, " and the shards of ", kSafetensorsIndexFile,
                "; as in transformers, the single file counts");
}

Source open_shards(const std::vector<fs::path>& paths, const SourceOptions& options) {
  if (paths.size() == 1) return open_source(paths.front(), options);
  std::string name;
  std::optional<Archive> archive;
  std::vector<fs::path> folders;
  for (const fs::path& path : paths) {
    Source shard = open_source(path);
    if (shard.archive.container != Container::tbm_1) {
      fail(ErrorKind::invalid_argument, shard.name,
           shard.archive.container == Container::gguf
               ? ": name only one GGUF file; any part of a split model stands for all"
               : ": only version-1 .tbm files and folders of .tb files can be merged");
    }
    merge(archive, std::move(shard.archive));
    name += concat(name.empty() ? "" : " + ", shard.name);
    folders.push_back(shard.folder.value_or(""));
  }
  if (!archive) fail(ErrorKind::invalid_argument, "no model was named");
  folders.push_back(folders.front() / "..");
  const auto with_config = std::ranges::find_if(
      folders, [](const fs::path& folder) { return is_file(folder / "config.json"); });
  return {name,
          std::move(*archive),
          with_config != folders.end() ? *with_config : folders.front(),
          {},
          options.adapter};
}

Source open_source(Bytes file) {
  const std::string name = "the model in memory";
  return {name, about(name, [&] {
            return starts_with_gguf_magic(file) ? archive_of_gguf(read_gguf(file)) : read_tbm(file);
          })};
}

}  // namespace lacuna
