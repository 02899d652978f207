#include "engine/families/common/config_reader.h"

namespace lacuna {

size_t ConfigReader::count(const char* key, size_t lowest, size_t highest,
                           std::optional<size_t> fallback) {
  const size_t value = read_count((*this)[key], lowest, highest, fallback);
  settle(key, value);
  return value;
}

float ConfigReader::positive(const char* key, float fallback) {
  const auto value = static_cast<float>(read_positive((*this)[key], fallback));
  // Through its shortest text, so that 1e-5 does not come out as 9.99999974e-6.
  settle(key, Json::parse(number_text(value)));
  return value;
}

bool ConfigReader::flag(const char* key, bool fallback) {
  const bool value = (*this)[key].boolean(fallback);
  settle(key, value);
  return value;
}

JsonField ConfigReader::operator[](const char* key) {
  read_keys_.insert(key);
  for (const auto& [alias, usual] : hints_.aliases) {
    if (usual == key && json_[alias].stated()) return json_[alias];
  }
  return json_[key].or_else(JsonField(assumed_, json_.path())[key]);
}

JsonField ConfigReader::unread(const char* key) const {
  static const Json nothing;
  return read_keys_.contains(key) ? JsonField(nothing) : json_[key];
}

void refuse(const JsonField& field) {
  fail(ErrorKind::unsupported, field.path(),
       " changes the model's mathematics, and is not implemented");
}

void refuse_unknown(const JsonField& field) {
  fail(ErrorKind::unsupported, "the key ", quote(field.path()),
       " is not implemented, and may change the model's mathematics");
}

double read_positive(const JsonField& field, std::optional<double> fallback) {
  if (!field.present() && fallback) return *fallback;
  const double value = field.number();
  if (!(value >= 1e-30 && value <= 1e30)) field.reject("a positive number");
  return value;
}

size_t read_count(const JsonField& field, size_t lowest, size_t highest,
                  std::optional<size_t> fallback) {
  return field.present() || !fallback ? field.count(lowest, highest) : *fallback;
}

std::vector<JsonField> per_layer(const JsonField& list, const ModelSpec& spec) {
  std::vector<JsonField> items = list.items(kMaxLayers);
  if (!list.present()) return items;
  if (items.size() < spec.layers.size()) list.reject(concat("a list of ", spec.layers.size()));
  items.erase(items.begin() + std::ssize(spec.layers), items.end());
  return items;
}

}  // namespace lacuna
