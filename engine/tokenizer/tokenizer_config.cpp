#include "engine/tokenizer/tokenizer_config.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "formats/base/error.h"
#include "formats/base/text_file.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxConfigKeys = 1024;
/// In the order in which new ones get their ids.
constexpr std::string_view kUsualNames[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                            "pad_token", "cls_token", "mask_token"};

/// A token is a string, or an object with a `content`.
std::string spelling_of(const JsonField& token) {
  return (token.is<Json::Object>() ? token["content"] : token).string("");
}

Json entry_for(const JsonField& token, bool is_special) {
  const auto flag = [&](const char* key, bool fallback) {
    return std::pair(key, token.is<Json::Object>() ? token[key].boolean(fallback) : fallback);
  };
  return Json::Object{{"content", spelling_of(token)}, flag("single_word", false),
                      flag("lstrip", false),           flag("rstrip", false),
                      flag("normalized", !is_special), {"special", is_special}};
}

Json entry_as_stated(const JsonField& token) {
  return entry_for(token, token["special"].boolean(false));
}

/// Calls `visit(name, token)`; the name is empty for one of a list.
template <class Visit>
void for_each_special_token(const JsonField& config, const Visit& visit) {
  if (!config.present()) return;
  const auto visit_if_token = [&](std::string_view name, const JsonField& token) {
    const bool is_vital = name == "bos_token" || name == "eos_token";
    if (is_vital || token.is<std::string>() || token.is<Json::Object>()) visit(name, token);
  };
  for (const std::string_view name : kUsualNames) visit_if_token(name, config[name]);
  for (const auto& [name, value] : config.object()) {
    // Old versions of transformers saved the user's key to the hub as use_auth_token.
    if (name.ends_with("_token") && name != "use_auth_token" &&
        std::ranges::count(kUsualNames, name) == 0) {
      visit_if_token(name, JsonField(value, name));
    }
  }
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    if (!config[key].is<Json::Object>()) {
      for (const JsonField& token : config[key].items()) visit_if_token("", token);
      continue;
    }
    for (const auto& [name, token] : config[key].object())
      visit_if_token(name, JsonField(token, key));
  }
}

/// One template is a string. Several are a list, with their names.
void read_chat_templates(const JsonField& field, TokenizerConfig& config) {
  if (!field.is<Json::Array>()) {
    config.chat_template = field.string("");
    return;
  }
  for (const JsonField& entry : field.items()) {
    const std::string& name = entry["name"].string();
    if (name == "default") config.chat_template = entry["template"].string("");
    if (name == "tool_use") config.tool_template = entry["template"].string("");
  }
}

Json::Array in_order(std::multimap<uint64_t, Json>& entries) {
  Json::Array sorted;
  for (auto& [id, entry] : entries) sorted.push_back(std::move(entry));
  return sorted;
}

Json::Array read_decoder(const JsonField& decoder) {
  std::multimap<uint64_t, Json> entries;
  for (const auto& [key, value] : decoder.object()) {
    uint64_t id = 0;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, id).ptr != end) decoder.reject("ids as its keys");
    entries.emplace(id, entry_as_stated(JsonField(value, concat(decoder.path(), '.', id))));
  }
  return in_order(entries);
}

/// added_tokens.json has spellings and ids. Which are special, the other files say.
Json::Array read_old_added_tokens(const JsonField& ids, const Json::Array& special_entries) {
  std::set<std::string> special;
  for (const Json& entry : special_entries) special.insert(spelling_of(JsonField(entry)));
  std::multimap<uint64_t, Json> entries;
  for (const auto& [spelling, id] : ids.object()) {
    const Json token = spelling;
    entries.emplace(JsonField(id, quote(spelling)).integer(0, INT32_MAX),
                    entry_for(JsonField(token), special.contains(spelling)));
  }
  return in_order(entries);
}

void take_keys(const JsonField& from, bool outranks, Json& config) {
  if (from.object().size() > kMaxConfigKeys)
    from.reject(concat("at most ", kMaxConfigKeys, " keys"));
  // Here, so that an error names the right file.
  for_each_special_token(from, [](auto /*name*/, const JsonField& one) { entry_for(one, true); });
  for (const auto& [key, value] : from.object()) {
    if (outranks || config.find(key) == nullptr) config.set(key, value);
  }
}

}  // namespace

bool ConfiguredTokens::add_to(Json& tokenizer) const {
  if (empty()) return false;
  Json::Array entries;
  std::map<std::string, size_t> places;
  for (const JsonField& entry : JsonField(tokenizer)["added_tokens"].items()) {
    places[entry["content"].string()] = entries.size();
    entries.push_back(entry.value());
  }
  bool has_changed = false;
  const auto add = [&](const Json& entry, bool outranks) {
    const auto [place, is_new] = places.emplace(spelling_of(JsonField(entry)), entries.size());
    if (is_new) entries.emplace_back();
    Json& present = entries[place->second];
    if (is_new || (outranks && entry_as_stated(JsonField(present)).dump() != entry.dump())) {
      present = entry;
      has_changed = true;
    }
  };
  for (const Json& entry : stated) add(entry, true);
  for (const Json& entry : if_missing) add(entry, false);
  if (has_changed) tokenizer.set("added_tokens", std::move(entries));
  return has_changed;
}

NamedTokens read_named_tokens(const JsonField& config) {
  NamedTokens tokens;
  for_each_special_token(config, [&](std::string_view name, const JsonField& token) {
    if (!name.empty() && !spelling_of(token).empty()) tokens.emplace(name, spelling_of(token));
  });
  return tokens;
}

TokenizerClassName read_tokenizer_class(const fs::path& folder) {
  TokenizerClassName stated;
  for (const char* file : {"config.json", "tokenizer_config.json"}) {
    with_json_file(folder / file, [&](const JsonField& json) {
      stated.name = json["tokenizer_class"].string(stated.name);
      stated.model_type = json["model_type"].string(stated.model_type);
    });
  }
  constexpr std::string_view kFast = "Fast";
  if (stated.name.ends_with(kFast)) stated.name.resize(stated.name.size() - kFast.size());
  return stated;
}

TokenizerConfig read_tokenizer_config(const fs::path& folder, const Json::Object& defaults) {
  TokenizerConfig config{};
  bool has_decoder = false;
  with_json_file(folder / "tokenizer_config.json", [&](const JsonField& json) {
    take_keys(json, true, config.json);
    read_chat_templates(json["chat_template"], config);
    has_decoder = json["added_tokens_decoder"].present();
    if (has_decoder) config.added_tokens.stated = read_decoder(json["added_tokens_decoder"]);
  });
  if (config.chat_template.empty()) {
    // The processor of a model that also reads images kept its template here.
    with_json_file(folder / "chat_template.json", [&](const JsonField& json) {
      read_chat_templates(json["chat_template"], config);
    });
  }
  if (is_file(folder / "chat_template.jinja")) {
    std::string source = read_text_file(folder / "chat_template.jinja");
    if (!source.empty()) {
      config.chat_template = std::move(source);
      config.tool_template.clear();
    }
  }
  if (is_file(folder / kToolTemplateFile)) {
    config.tool_template = read_text_file(folder / kToolTemplateFile);
  }
  with_json_file(folder / "special_tokens_map.json",
                 [&](const JsonField& json) { take_keys(json, !has_decoder, config.json); });
  const Json usual = defaults;
  take_keys(JsonField(usual), false, config.json);

  config.named_tokens = read_named_tokens(JsonField(config.json));
  Json::Array& if_missing = config.added_tokens.if_missing;
  for_each_special_token(JsonField(config.json), [&](auto /*name*/, const JsonField& token) {
    if (!spelling_of(token).empty()) if_missing.push_back(entry_for(token, true));
  });
  if (has_decoder) return config;
  with_json_file(folder / "added_tokens.json", [&](const JsonField& json) {
    const Json::Array old = read_old_added_tokens(json, if_missing);
    if_missing.insert(if_missing.begin(), old.begin(), old.end());
  });
  return config;
}

}  // namespace lacuna
