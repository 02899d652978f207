#pragma once

#include <optional>
#include <set>
#include <span>

#include "engine/model/spec.h"
#include "formats/base/error.h"
#include "formats/base/json_field.h"

namespace lacuna {

/// Another format's key for what transformers calls `usual`.
struct KeyAlias {
  std::string_view alias;
  std::string_view usual;
};

/// What a config may leave to the file that has the tensors.
struct TensorHints {
  std::string_view family = {};
  std::span<const KeyAlias> aliases = {};
  bool has_head = false;
  uint64_t query_weights = 0;  ///< These two are of the first layer.
  uint64_t key_weights = 0;
};

/// A config, as a family's reader sees it. Each value that the reader takes is also *settled*: kept
/// for the config of a converted file, so that no family needs a writer.
class ConfigReader {
 public:
  ConfigReader(JsonField json, TensorHints hints, bool is_nested)
      : json_(std::move(json)), hints_(hints), is_nested_(is_nested) {}

  /// transformers leaves even a size out of a `text_config` if it is the default. These, as JSON,
  /// stand in there. In any other config a missing size is a fault.
  void assume_if_nested(const char* sizes) {
    if (is_nested_) assumed_ = Json::parse(sizes);
  }

  // These read, check and settle. Without a fallback, the key must be there.
  size_t count(const char* key, size_t lowest, size_t highest,
               std::optional<size_t> fallback = std::nullopt);
  float positive(const char* key, float fallback);
  bool flag(const char* key, bool fallback);

  /// For a key that needs more thought. The caller settles it.
  JsonField operator[](const char* key);
  void settle(const char* key, Json value) { settled_.set(key, std::move(value)); }

  [[nodiscard]] TensorHints hints() const { return hints_; }
  [[nodiscard]] const Json& settled() const { return settled_; }
  /// Absent if the reader has asked for the key.
  [[nodiscard]] JsonField unread(const char* key) const;

 private:
  JsonField json_;
  TensorHints hints_;
  bool is_nested_;
  Json assumed_;
  std::set<std::string_view> read_keys_;
  Json settled_;
};

/// Says that a setting changes the mathematics, and is not implemented.
[[noreturn]] void refuse(const JsonField& field);
/// The same for a key that Lacuna has never heard of, among others that do.
[[noreturn]] void refuse_unknown(const JsonField& field);

double read_positive(const JsonField& field, std::optional<double> fallback = std::nullopt);
size_t read_count(const JsonField& field, size_t lowest, size_t highest,
                  std::optional<size_t> fallback);
/// An item for each layer, or none if the list is absent.
std::vector<JsonField> per_layer(const JsonField& list, const ModelSpec& spec);

}  // namespace lacuna
