#include "tools/server/catalog.h"

#include <algorithm>

#include "engine/load/source.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/base/os.h"
#include "formats/base/text_file.h"
#include "tools/hub/cache.h"
#include "tools/hub/record.h"
#include "tools/hub/tags.h"
#include "tools/server/api_error.h"
#include "tools/suggestion.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameBytes = 512;

std::optional<HubSettings> find_hub_settings() try {
  return HubSettings::from_environment({});
} catch (const Error&) {
  return std::nullopt;
}

/// Ollama's clients add this tag to a name that has none.
std::string_view without_latest(std::string_view name) {
  constexpr std::string_view kTag = ":latest";
  return name.ends_with(kTag) ? name.substr(0, name.size() - kTag.size()) : name;
}

std::optional<HubName> hub_name_in(std::string_view text) try {
  return is_hub_name(text) ? std::optional(parse_hub_name(text)) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

bool is_same_name(std::string_view a, std::string_view b) {
  return without_latest(lower_case(a)) == without_latest(lower_case(b));
}

/// As Ollama would list it, if its type is enough to find it again.
std::string name_of_gguf(const HubName& name, const HubSettings& hub) {
  const std::string stem = fs::path(name.file).stem().string();
  const std::string tag = stem.substr(stem.find_last_of("-.") + 1);
  std::string tagged = concat("hf.co/", name.repository, ':', tag);
  const std::optional<HubName> parsed = hub_name_in(tagged);
  const auto found = parsed && !parsed->tag.empty() ? find_cached_tag(*parsed, hub) : std::nullopt;
  return found && found->file == name.file ? tagged : text_of(name);
}

std::optional<Offer> offer_of_cached(HubName name, const HubSettings& hub) {
  if (!name.file.empty()) {
    const fs::path file = gguf_download(name, hub);
    if (!is_file(record_file(file.parent_path()))) return std::nullopt;
    return Offer{name_of_gguf(name, hub), file, name};
  }
  if (name.type.empty()) name.type = kUsualType;
  const bool is_usual = name.type == kUsualType;
  const std::string shown = is_usual ? name.repository : text_of(name);
  if (const fs::path file = conversion_file(name, hub); is_file(file)) {
    return Offer{shown, file, name};
  }
  // No request makes another conversion than the usual one, nor fetches an adapter's base.
  const fs::path folder = download_folder(name.repository, hub);
  if (!is_usual && name.type != kExactType) return std::nullopt;
  if (!is_file(record_file(folder)) || has_only_adapter(folder)) return std::nullopt;
  return Offer{shown, folder, name};
}

}  // namespace

std::string Offer::identity() const {
  // A download's path changes once it is converted.
  const std::string weights = cached ? text_of(*cached) : path.string();
  std::string identity = concat(weights, '\n', adapter.value_or(""));
  if (!stored) return identity;
  // These decide on the chat's format.
  return concat(identity, '\n', JsonField(stored->config)["renderer"].string(""), '\n',
                stored->modelfile.go_template);
}

uint64_t Offer::bytes() const {
  std::error_code error;
  return stored ? stored->bytes : bytes_in(fs::canonical(path, error));
}

std::chrono::system_clock::time_point Offer::modified() const {
  std::error_code error;
  const auto time = fs::last_write_time(stored ? stored->manifest : path, error);
  if (error) return {};
  return std::chrono::time_point_cast<std::chrono::seconds>(std::chrono::file_clock::to_sys(time));
}

const Modelfile& Offer::modelfile() const {
  static const Modelfile none;
  return stored ? stored->modelfile : none;
}

std::optional<std::string> Offer::chat_template() const {
  return stored && !tokenizer ? chat_template_for(*stored) : std::nullopt;
}

Offer offer_of(OllamaModel stored) {
  Offer offer{stored.name, stored.weights};
  if (stored.adapter) offer.adapter = stored.adapter->string();
  offer.stored = std::move(stored);
  return offer;
}

Catalog::Catalog(std::vector<Offer> named) : named_(std::move(named)), hub_(find_hub_settings()) {
  for (auto offer = named_.begin(); offer != named_.end(); ++offer) {
    const auto has_its_name = [&](const Offer& other) {
      return is_same_name(other.name, offer->name);
    };
    if (std::none_of(named_.begin(), offer, has_its_name)) continue;
    fail(ErrorKind::invalid_argument, "two models have the name ", quote(offer->name),
         "; give one another, as NAME=MODEL");
  }
}

std::vector<Offer> Catalog::list() const {
  std::vector<Offer> offers = named_;
  const auto add = [&offers](std::optional<Offer> offer) {
    const auto is_it = [&](const Offer& other) { return is_same_name(other.name, offer->name); };
    if (offer && std::ranges::none_of(offers, is_it)) offers.push_back(std::move(*offer));
  };
  for (const CacheEntry& entry : hub_ ? list_cache(*hub_) : std::vector<CacheEntry>()) {
    const bool is_conversion = entry.path.extension() == ".tbm";
    add(find_cached(is_conversion ? concat(entry.repository, ':', entry.type) : entry.repository));
  }
  if (!named_.empty()) return offers;
  for (const std::string& name : list_ollama_names()) {
    try {
      add(find(name));
    } catch (const Error&) {  // A request for it is told why.
    }
  }
  return offers;
}

std::optional<Offer> Catalog::find_cached(std::string_view name) const {
  std::optional<HubName> hub_name = hub_ ? hub_name_in(name) : std::nullopt;
  if (hub_name && !hub_name->tag.empty()) hub_name = find_cached_tag(*hub_name, *hub_);
  if (!hub_name) return std::nullopt;
  if (const std::lock_guard lock(pulled_mutex_);
      !named_.empty() && !pulled_.contains(hub_name->repository)) {
    return std::nullopt;
  }
  return offer_of_cached(*hub_name, *hub_);
}

std::optional<Offer> Catalog::find(std::string_view name) const {
  if (name.empty() || name.size() > kMaxNameBytes) return std::nullopt;
  for (const auto own_name : {&Offer::name, &Offer::alias}) {
    for (const Offer& offer : named_) {
      if (is_same_name(offer.*own_name, name)) return offer;
    }
  }
  if (std::optional<Offer> offer = find_cached(name)) return offer;
  std::optional<OllamaModel> stored = named_.empty() ? find_ollama_model(name) : std::nullopt;
  return stored ? std::optional(offer_of(std::move(*stored))) : std::nullopt;
}

Offer Catalog::require(std::string_view name) const {
  if (name.empty()) throw ApiError(400, "`model` is required", "model");
  if (std::optional<Offer> offer = find(name)) return std::move(*offer);
  // Ollama's clients look for "not found".
  throw ApiError(404,
                 concat("model ", quote(name), " not found", suggest(name),
                        named_.empty() ? note_on_unread_store() : ""),
                 "model", "model_not_found");
}

std::string Catalog::suggest(std::string_view name) const {
  const std::string untagged = lower_case(name.substr(0, std::min(name.rfind(':'), kMaxNameBytes)));
  std::vector<std::string> names;
  for (const Offer& offer : list()) {
    if (lower_case(offer.name).starts_with(untagged + ':'))
      return concat("; did you mean ", quote(offer.name), '?');
    names.emplace_back(without_latest(offer.name));
  }
  return did_you_mean(without_latest(name).substr(0, kMaxNameBytes), names);
}

void Catalog::note_pull(const std::string& repository) {
  const std::lock_guard lock(pulled_mutex_);
  pulled_.insert(repository);
}

Catalog::Known& Catalog::known_of(const Offer& offer) {
  const std::string version =
      concat(offer.identity(), offer.path.string(), os::write_time(offer.path));
  Known& known = known_[offer.name];
  if (known.version != version) known = {version, nullptr, nullptr};
  return known;
}

std::shared_ptr<const ModelFacts> Catalog::facts_of(const Offer& offer) {
  const std::lock_guard lock(known_mutex_);
  Known& known = known_of(offer);
  if (!known.facts) known.facts = std::make_shared<const ModelFacts>(read_model_facts(offer.path));
  return known.facts;
}

std::shared_ptr<const TextFacts> Catalog::text_facts_of(const Offer& offer) {
  const std::lock_guard lock(known_mutex_);
  Known& known = known_of(offer);
  if (!known.text_facts) {
    known.text_facts =
        std::make_shared<const TextFacts>(read_text_facts(offer.path, offer.chat_template()));
  }
  return known.text_facts;
}

}  // namespace lacuna
