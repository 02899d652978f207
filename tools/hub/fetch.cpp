#include "tools/hub/fetch.h"

#include <algorithm>

#include "engine/families/family.h"
#include "engine/load/adapter_config.h"
#include "engine/load/embedding_files.h"
#include "engine/load/read_text_files.h"
#include "engine/load/source.h"
#include "formats/base/error.h"
#include "formats/gguf/reader.h"
#include "formats/safetensors/reader.h"
#include "formats/sentencepiece/reader.h"
#include "tools/hub/fetcher.h"

namespace lacuna {
namespace {

constexpr const char* kOptionalFiles[] = {"tokenizer_config.json", "special_tokens_map.json",
                                          "added_tokens.json",     "generation_config.json",
                                          "chat_template.jinja",   "chat_template.json"};

/// For a file that a repository of GGUF files would lack.
[[noreturn]] void fail_to_find_part(const Fetcher& hub, std::string_view file,
                                    std::string_view advice) {
  hub.fail_to_find(file, concat(advice, "\n  ", advice_on_gguf(hub.repository())));
}

bool fetch_config(Fetcher& hub) {
  if (!hub.fetch("config.json")) return false;
  try {
    const Json config = Json::parse_file(hub.path_of("config.json"));
    about(hub.repository(), [&] { read_spec(JsonField(config)); });
  } catch (const Error&) {
    hub.drop("config.json");
    throw;
  }
  return true;
}

void fetch_tokenizer(Fetcher& hub, bool is_needed) {
  if (hub.fetch("tokenizer.json") || (hub.fetch("vocab.json") && hub.fetch("merges.txt"))) return;
  hub.drop("vocab.json");
  const bool has_sentencepiece = hub.fetch(kSentencePieceFile);
  if (!is_needed) return;
  if (!has_sentencepiece) {
    fail_to_find_part(hub, "tokenizer.json",
                      "try again, or give `lacuna run` one with --tokenizer");
  }
  const MappedFile file(hub.path_of(kSentencePieceFile));
  about(concat(hub.repository(), ": ", kSentencePieceFile),
        [&] { read_sentencepiece(file.bytes()); });
}

void fetch_embedding_files(Fetcher& hub) {
  if (!hub.fetch(kModulesFile)) return;
  for (const char* file : {kTransformerFile, kPromptsFile}) hub.fetch(file);
  std::string pooling;
  try {
    const Json modules = Json::parse_file(hub.path_of(kModulesFile));
    pooling = pooling_file(JsonField(modules));
  } catch (const Error&) {
    return;  // It spoils only embeddings, and is reported when one is asked for.
  }
  if (!pooling.empty()) hub.fetch(pooling);
}

/// As in a folder, the single file outranks an index that does not list it.
bool fetch_weights(Fetcher& hub) {
  std::vector<std::string> shards;
  if (hub.fetch(kSafetensorsIndexFile)) shards = shard_names(hub.path_of(kSafetensorsIndexFile));
  if (std::ranges::count(shards, kSafetensorsFile) == 0 && hub.fetch(kSafetensorsFile)) {
    const auto is_there = [&](const std::string& shard) {
      return is_plain_name(shard) && hub.exists(shard);
    };
    if (!shards.empty() && std::ranges::all_of(shards, is_there)) {
      hub.reporter().warn(unused_shards_warning(hub.repository()));
    }
    hub.drop(kSafetensorsIndexFile);
    return true;
  }
  for (const std::string& shard : shards) {
    if (!hub.fetch(shard)) hub.fail_to_find(shard, "its index lists that file");
  }
  return !shards.empty();
}

}  // namespace

void fetch_model(const std::string& repository, const HubSettings& settings, bool needs_tokenizer) {
  Fetcher::run({repository}, settings, [&](Fetcher& hub) {
    // These come before gigabytes of weights that would not run.
    const bool has_config = fetch_config(hub);
    // An adapter's base has whatever its own repository lacks.
    const bool has_adapter = hub.fetch(kAdapterConfigFile);
    if (!has_config && !has_adapter) fail_to_find_part(hub, "config.json", hub.advice_on_name());
    fetch_tokenizer(hub, needs_tokenizer && !has_adapter);
    for (const char* file : kOptionalFiles) hub.fetch(file);
    if (hub.has("chat_template.jinja")) hub.fetch(kToolTemplateFile);
    fetch_embedding_files(hub);
    if (has_adapter && !hub.fetch(kAdapterWeightsFile)) {
      hub.fail_to_find(kAdapterWeightsFile, "Lacuna needs the adapter as safetensors");
    }
    if (has_config && !fetch_weights(hub) && !has_adapter) {
      fail_to_find_part(hub, kSafetensorsFile, "Lacuna needs the weights as safetensors");
    }
  });
}

void fetch_gguf(const HubName& name, const HubSettings& settings) {
  const std::vector<std::string> parts =
      gguf_part_names(name.file.substr(name.file.rfind('/') + 1));
  Fetcher::run(name, settings, [&](Fetcher& hub) {
    for (const std::string& part : parts) {
      if (hub.fetch(part)) continue;
      hub.fail_to_find(part, part == parts.front()
                                 ? hub.advice_on_name()
                                 : concat("the model is split into ", parts.size(), " files"));
    }
  });
}

}  // namespace lacuna
