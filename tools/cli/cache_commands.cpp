// pull, locate, list and rm.
#include <algorithm>
#include <cmath>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/base/paths.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"
#include "tools/hub/cache.h"
#include "tools/hub/conversions.h"
#include "tools/hub/prompts.h"
#include "tools/hub/repacked.h"
#include "tools/hub/tags.h"
#include "tools/sampling_fields.h"

namespace lacuna {
namespace {

/// `list` spells out the control characters of a path.
std::filesystem::path gguf_listed_as(const std::string& name, const HubSettings& settings) {
  for (const CacheEntry& entry : list_repacked(settings)) {
    if (trimmed(cell(entry.repository, 0)) == name) return to_path(entry.repository);
  }
  return to_path(name);
}

void remove_copy_of(const OllamaModel& model, const HubSettings& settings) {
  constexpr const char* kOwner =
      "in Ollama's store, which Lacuna never changes; `ollama rm` removes it";
  const uint64_t bytes = remove_repacked(model.weights, settings);
  if (bytes == 0) {
    fail(ErrorKind::invalid_argument, model.name, " has no repacked copy. It is only ", kOwner);
  }
  note(concat("Removed the repacked copy of ", model.name, ", which frees ",
              size_text(static_cast<double>(bytes)), ". The model itself is ", kOwner, '.'));
}

/// Their repacked copies take their names.
void add_ollama_models(std::vector<CacheEntry>& entries) {
  const std::string trouble = note_on_unread_store();
  if (!trouble.empty()) warn(concat("not every model is listed", trouble));
  std::vector<CacheEntry> stored;
  for (const std::string& name : list_ollama_names()) {
    try {
      const std::optional<OllamaModel> model = find_ollama_model(name);
      if (model) stored.push_back({name, "ollama", model->bytes, model->weights});
    } catch (const Error& error) {
      warn(error.what());
    }
  }
  for (CacheEntry& entry : entries) {
    const auto source = std::ranges::find_if(stored, [&](const CacheEntry& model) {
      std::error_code error;
      return std::filesystem::equivalent(to_path(entry.repository), model.path, error);
    });
    if (source != stored.end()) entry.repository = source->repository;
  }
  entries.insert(entries.begin(), stored.begin(), stored.end());
}

/// What a Modelfile's parameters set, under the names of lacuna_generate_options.
Json describe_sampling(const Json& parameters) {
  GenerateOptions options;
  const std::pair<const char*, float*> numbers[] = {
      {"temperature", &options.temperature},
      {"top_p", &options.top_p},
      {"min_p", &options.min_p},
      {"repetition_penalty", &options.repetition_penalty},
      {"presence_penalty", &options.presence_penalty},
      {"frequency_penalty", &options.frequency_penalty}};
  // No parameter gives these values, so they mark what is unset.
  for (const auto& [name, number] : numbers) *number = NAN;
  options.max_tokens = options.top_k = INT32_MIN;
  read_ollama_options(JsonField(parameters), options);
  Json json = Json::Object{};
  for (const auto& [name, number] : numbers) {
    if (!std::isnan(*number)) json.set(name, Json::Numeral{number_text(*number)});
  }
  if (options.max_tokens != INT32_MIN) json.set("max_tokens", options.max_tokens);
  if (options.top_k != INT32_MIN) json.set("top_k", options.top_k);
  if (options.repetition_window != 0) json.set("repetition_window", options.repetition_window);
  if (options.seed != LACUNA_RANDOM_SEED) json.set("seed", options.seed);
  if (!options.stop_strings.empty()) json.set("stop", Json::array_of(options.stop_strings));
  return json;
}

void remove_model(const std::string& name, const HubSettings& settings) {
  if (name == kPromptCacheName) {
    return note(concat("Removed the prompt cache, which frees ",
                       size_text(static_cast<double>(remove_prompts(settings))), '.'));
  }
  if (const uint64_t bytes = remove_repacked(gguf_listed_as(name, settings), settings);
      bytes != 0) {
    return note(concat("Removed the repacked copy of ", name, ", which frees ",
                       size_text(static_cast<double>(bytes)), '.'));
  }
  if (const auto model = find_in_store(name)) return remove_copy_of(*model, settings);
  if (!is_hub_name(name)) {
    fail(ErrorKind::invalid_argument, quote(name), " is not a name that `lacuna list` shows",
         suggest_model(name, settings));
  }
  std::optional<HubName> hub_name = parse_hub_name(name);
  if (!hub_name->tag.empty()) hub_name = find_cached_tag(*hub_name, settings);
  if (!hub_name) fail(ErrorKind::io, name, " is not in Lacuna's cache, which `lacuna list` shows");
  uint64_t bytes = remove_from_cache(*hub_name, settings);
  bytes += remove_repacked_orphans(settings);
  note(concat("Removed ", name, ", which frees ", size_text(static_cast<double>(bytes)), '.'));
}

}  // namespace

void pull_model(const std::string& name) {
  if (const std::optional<OllamaModel> model = find_in_store(name)) {
    note(concat(model->name, " is in Ollama's store, so nothing is downloaded."));
    return print(model->weights.string() + '\n');
  }
  HubName hub_name = parse_hub_name(name);
  if (hub_name.type.empty() && hub_name.file.empty()) hub_name.type = kExactType;
  const HubNeeds needs{.tokenizer = true, .full_check = true, .every_file = true};
  const std::filesystem::path path = [&] {
    const ProgressBar waiting("Fetching and checking");
    return find_hub_model(hub_name, HubSettings::from_environment(terminal_reporter()), needs);
  }();
  print(path.string() + '\n');
}

void locate(const ModelArguments& model, bool as_json) {
  const ModelPlaces places = locate_model(model, Use::text);
  if (!as_json) return print(places.path + '\n');
  Json json = Json::Object{{"path", places.path}};
  if (places.adapter_path) json.set("adapter_path", *places.adapter_path);
  if (places.cache_folder) json.set("cache_folder", *places.cache_folder);
  if (places.chat_template) json.set("chat_template", *places.chat_template);
  const Modelfile modelfile = find_modelfile(model.name);
  if (!modelfile.system.empty()) json.set("system", modelfile.system);
  if (!modelfile.messages.empty()) json.set("messages", modelfile.messages);
  if (!modelfile.parameters.is_null())
    json.set("sampling", describe_sampling(modelfile.parameters));
  print(json.dump() + '\n');
}

void list_models(bool as_json) {
  const HubSettings settings = HubSettings::from_environment(terminal_reporter());
  std::vector<CacheEntry> entries = list_cache(settings);
  std::ranges::copy(list_repacked(settings, entries), std::back_inserter(entries));
  add_ollama_models(entries);
  std::ranges::stable_sort(entries, {}, &CacheEntry::repository);
  if (const std::optional<CacheEntry> prompts = list_prompts(settings)) entries.push_back(*prompts);
  if (as_json) {
    Json::Array list;
    for (const CacheEntry& entry : entries) {
      list.emplace_back(Json::Object{{"name", entry.repository},
                                     {"type", entry.type},
                                     {"bytes", entry.bytes},
                                     {"path", entry.path.string()}});
    }
    return print(Json(std::move(list)).dump() + '\n');
  }
  if (entries.empty()) return note(concat("There are no models in ", settings.cache.string(), '.'));
  size_t width = 0;
  for (const CacheEntry& entry : entries) width = std::max(width, entry.repository.size() + 2);
  print(concat(cell("NAME", width), cell("TYPE", 12), "SIZE\n"));
  for (const CacheEntry& entry : entries) {
    print(concat(cell(entry.repository, width), cell(entry.type, 12),
                 size_text(static_cast<double>(entry.bytes)), '\n'));
  }
}

void remove_models(const std::vector<std::string>& names) {
  const HubSettings settings = HubSettings::from_environment(terminal_reporter());
  std::string failures;
  for (const std::string& name : names) {
    try {
      remove_model(name, settings);
    } catch (const Error& error) {
      failures += concat(failures.empty() ? "" : "\n  ", error.what());
    }
  }
  if (!failures.empty()) fail(ErrorKind::io, failures);
}

}  // namespace lacuna
