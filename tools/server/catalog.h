#pragma once

#include <map>
#include <mutex>
#include <set>

#include <lacuna/lacuna.hpp>

#include "tools/hub/model_facts.h"
#include "tools/hub/name.h"
#include "tools/hub/ollama_store.h"
#include "tools/hub/settings.h"

namespace lacuna {

/// A model that the server offers, by one of its names.
struct Offer {
  std::string name;
  std::filesystem::path path = {};
  std::optional<HubName> cached = std::nullopt;      ///< If it is in Lacuna's cache.
  std::optional<OllamaModel> stored = std::nullopt;  ///< If it is in Ollama's store.
  std::string alias = {};                            ///< Another name for it.
  // Those of lacuna_model_options and lacuna_session_options.
  std::optional<std::string> adapter = std::nullopt;
  std::optional<std::string> tokenizer = std::nullopt;
  std::optional<std::string> config = std::nullopt;
  const lacuna_model* draft = nullptr;

  /// Offers that differ only in their names and their Modelfiles have the same.
  [[nodiscard]] std::string identity() const;
  /// On the disk.
  [[nodiscard]] uint64_t bytes() const;
  [[nodiscard]] std::chrono::system_clock::time_point modified() const;
  [[nodiscard]] const Modelfile& modelfile() const;
  [[nodiscard]] std::optional<std::string> chat_template() const;
};

Offer offer_of(OllamaModel stored);

/// Which models there are. It looks at the disk each time, so what is pulled or created while the
/// server runs is there at once. A name is never a path. Any thread may use it.
class Catalog {
 public:
  /// With no model named, it offers all in Lacuna's cache and in Ollama's store.
  explicit Catalog(std::vector<Offer> named);

  [[nodiscard]] std::vector<Offer> list() const;
  [[nodiscard]] std::optional<Offer> find(std::string_view name) const;
  /// The same, or an ApiError.
  [[nodiscard]] Offer require(std::string_view name) const;
  /// "; did you mean X?", or nothing.
  [[nodiscard]] std::string suggest(std::string_view name) const;
  /// Null unless exactly one was named.
  [[nodiscard]] const Offer* only() const { return named_.size() == 1 ? named_.data() : nullptr; }

  /// From now on, it is offered beside those that were named.
  void note_pull(const std::string& repository);

  // These take long the first time, and nest deeply.
  std::shared_ptr<const ModelFacts> facts_of(const Offer& offer);
  std::shared_ptr<const TextFacts> text_facts_of(const Offer& offer);

 private:
  struct Known {
    std::string version;
    std::shared_ptr<const ModelFacts> facts;
    std::shared_ptr<const TextFacts> text_facts;
  };

  [[nodiscard]] std::optional<Offer> find_cached(std::string_view name) const;
  Known& known_of(const Offer& offer);

  std::vector<Offer> named_;
  std::optional<HubSettings> hub_;  ///< None for a user who has no cache folder.
  mutable std::mutex pulled_mutex_;
  std::set<std::string> pulled_;
  std::mutex known_mutex_;
  std::map<std::string, Known> known_;
};

}  // namespace lacuna
