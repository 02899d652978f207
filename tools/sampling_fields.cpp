#include "tools/sampling_fields.h"

#include <algorithm>

#include "engine/chat/generation_settings.h"

namespace lacuna {
namespace {

void read_distribution(const JsonField& json, GenerateOptions& options,
                       double highest_temperature) {
  const auto read = [&json](NumberRange range, float& target) {
    const JsonField field = json[range.name];
    if (field.present()) target = static_cast<float>(field.number(range.lowest, range.highest));
  };
  read({"temperature", 0, highest_temperature}, options.temperature);
  read(kTopPRange, options.top_p);
  read(kMinPRange, options.min_p);
  read(kPresencePenaltyRange, options.presence_penalty);
  read(kFrequencyPenaltyRange, options.frequency_penalty);
  for (const char* name : {"repeat_penalty", "repetition_penalty"}) {
    read({name, kRepetitionPenaltyRange.lowest, kRepetitionPenaltyRange.highest},
         options.repetition_penalty);
  }
  if (const JsonField window = json["repeat_last_n"]; window.present()) {
    if (window.number() == 0) options.repetition_penalty = 1;
    options.repetition_window = window.number() > 0 ? window.count(1, INT32_MAX) : 0;
  }
  if (json["top_k"].present()) options.top_k = read_top_k(json["top_k"]);
}

void read_seed(const JsonField& field, GenerateOptions& options) {
  if (!field.present()) return;
  // Clients of other servers send -1 for a random one.
  options.seed = field.number() == -1 ? LACUNA_RANDOM_SEED
                 : field.number() < 0 ? static_cast<uint64_t>(std::min(-field.number(), 9e18))
                                      : field.integer(0, UINT64_MAX) % LACUNA_RANDOM_SEED;
}

void read_ends(const JsonField& json, GenerateOptions& options) {
  for (const char* key : {"num_predict", "n_predict", "max_new_tokens", "max_output_tokens",
                          "max_tokens", "max_completion_tokens"}) {
    const JsonField field = json[key];
    if (!field.present()) continue;
    // To Ollama, -2 is until the context is full.
    const bool is_open = field.number() == -1 || field.number() == -2;
    options.max_tokens = is_open ? -1 : static_cast<int32_t>(field.count(0, INT32_MAX));
  }
  const JsonField lists[] = {json["stop"], json["stop_sequences"]};
  if (std::ranges::any_of(lists, &JsonField::present)) options.stop_strings.clear();
  for (const JsonField& list : lists) {
    if (!list.present()) continue;
    std::ranges::move(read_stop_strings(list), std::back_inserter(options.stop_strings));
  }
}

}  // namespace

void read_sampling(const JsonField& json, GenerateOptions& options, double highest_temperature) {
  read_distribution(json, options, highest_temperature);
  for (const char* key : {"random_seed", "seed"}) read_seed(json[key], options);
  read_ends(json, options);
}

void read_ollama_options(const JsonField& json, GenerateOptions& options) {
  if (!json.present()) return;
  std::ignore = json.object();
  constexpr std::pair<const char*, double> kIdleValues[] = {
      {"mirostat", 0}, {"typical_p", 1}, {"tfs_z", 1}};
  for (const auto& [key, idle] : kIdleValues) {
    if (!json[key].present() || json[key].number() == idle) continue;
    json[key].reject(concat(idle, ", since Lacuna does not have this sampler"));
  }
  const int32_t max_tokens = options.max_tokens;
  read_sampling(json, options, kTemperatureRange.highest);
  const JsonField limit = json["num_predict"];
  if (limit.present() && limit.number() == 0) options.max_tokens = max_tokens;  // As if unset.
  // Ollama's penalty counts this many tokens unless it is told otherwise, and values are chosen so.
  constexpr size_t kUsualWindow = 64;
  if (json["repeat_penalty"].present() && !json["repeat_last_n"].present() &&
      options.repetition_window == 0) {
    options.repetition_window = kUsualWindow;
  }
}

Json followed_parameters(const Json& parameters, const Warn& warn) {
  Json followed;
  if (parameters.is_null()) return followed;
  for (const auto& [key, value] : JsonField(parameters).object()) {
    try {
      const Json parameter = Json::Object{{key, value}};
      GenerateOptions trial;
      read_ollama_options(JsonField(parameter), trial);
      followed.set(key, value);
    } catch (const Error& error) {
      warn(concat("a parameter of the Modelfile is not followed: ", error.what()));
    }
  }
  return followed;
}

}  // namespace lacuna
