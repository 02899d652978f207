// From a GGUF file's metadata to the config.json that its model had.
#pragma once

#include "engine/families/common/config_reader.h"
#include "formats/gguf/reader.h"

namespace lacuna {

// The tensors whose numbers go into the config.
constexpr std::string_view kRopeFactors = "rope_freqs.weight";
constexpr std::string_view kShortRopeFactors = "rope_factors_short.weight";
constexpr std::string_view kLongRopeFactors = "rope_factors_long.weight";

constexpr const char* kKvHeads = "attention.head_count_kv";
constexpr const char* kWindow = "attention.sliding_window";
constexpr const char* kWindowPattern = "attention.sliding_window_pattern";
constexpr const char* kAmplitude = "rope.scaling.attn_factor";

/// The keys of one architecture, and the config that is made of them.
class GgufKeys {
 public:
  GgufKeys(const GgufFile& file, std::string_view architecture)
      : file_(file), prefix_(concat(architecture, '.')) {}

  JsonField operator[](std::string_view key) const {
    return JsonField(file_.metadata)[whole_key(key)];
  }

  /// Whether a tensor's name ends so.
  [[nodiscard]] bool has_tensor(std::string_view ending) const;
  [[nodiscard]] const GgufTensor* tensor(std::string_view name) const;

  [[nodiscard]] size_t count(std::string_view key, std::optional<size_t> fallback = {}) const {
    return read_count((*this)[key], 0, INT32_MAX, fallback);
  }
  /// A key may have one number for all layers, or a list.
  [[nodiscard]] size_t of_layer(std::string_view key, size_t layer) const;
  [[nodiscard]] size_t most_of_any_layer(std::string_view key) const;

  void copy(std::string_view key, const char* target);
  void set_layer_types(const std::function<std::string_view(size_t layer)>& type_of);
  /// Gives a module another name, if the file has a weight of that name.
  void rename_if_present(const TensorName& module, const char* name);

  size_t layers = 0;
  size_t head_dim = 0;
  Json config;
  std::map<const TensorName*, const char*> renamed;  ///< As in TensorNames.

 protected:
  [[nodiscard]] std::string whole_key(std::string_view key) const { return concat(prefix_, key); }

 private:
  const GgufFile& file_;
  std::string prefix_;
};

/// What all architectures have. An architecture's own translation comes after this.
void translate_common_keys(GgufKeys& gguf);

/// Whether the file states a window that a text can outgrow.
bool has_window(const GgufKeys& gguf);
void refuse_window(GgufKeys& gguf);
/// One window for all layers.
void translate_common_window(GgufKeys& gguf);
/// For a model of which only some layers have the window.
bool slides(const GgufKeys& gguf, size_t layer);
void translate_window_layers(GgufKeys& gguf);

}  // namespace lacuna
