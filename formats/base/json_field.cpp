#include "formats/base/json_field.h"

#include <cmath>

#include "formats/base/error.h"
#include "formats/base/text_file.h"

namespace lacuna {
namespace {

std::string describe(const Json* value) {
  if (value == nullptr) return "nothing";
  if (const auto* text = value->get<std::string>()) return "the string " + quote(*text);
  if (const auto* items = value->get<Json::Array>()) return concat("a list of ", items->size());
  if (value->get<Json::Object>() != nullptr) return "an object";
  if (const auto* number = value->get<double>(); number != nullptr && !std::isfinite(*number)) {
    return number_text(*number);
  }
  return value->dump();
}

}  // namespace

template <class T>
const T& JsonField::require(std::string_view expected) const {
  if (!is<T>()) reject(expected);
  return *value_->get<T>();
}

JsonField JsonField::operator[](std::string_view key) const {
  if (present() && !is<Json::Object>()) reject("an object");
  return {present() ? value_->find(key) : nullptr, concat(path_, path_.empty() ? "" : ".", key)};
}

JsonField JsonField::or_else(const JsonField& other) const {
  return !present() && other.present() ? other : *this;
}

uint64_t JsonField::integer(uint64_t lowest, uint64_t highest) const {
  std::optional<uint64_t> whole;
  if (is<int64_t>() && *value_->get<int64_t>() >= 0) {
    whole = static_cast<uint64_t>(*value_->get<int64_t>());
  } else if (is<uint64_t>()) {
    whole = *value_->get<uint64_t>();
  } else if (is<double>()) {
    const double value = *value_->get<double>();
    if (value >= 0 && value <= 0x1p53 && value == std::floor(value)) {
      whole = static_cast<uint64_t>(value);
    }
  }
  if (!whole || *whole < lowest || *whole > highest) {
    reject(concat("a whole number from ", lowest, " to ", highest));
  }
  return *whole;
}

double JsonField::number() const {
  if (is<int64_t>()) return static_cast<double>(*value_->get<int64_t>());
  if (is<uint64_t>()) return static_cast<double>(*value_->get<uint64_t>());
  if (is<Json::Numeral>()) return number_of(value_->dump()).value_or(0);
  if (!std::isfinite(require<double>("a number"))) reject("a finite number");
  return *value_->get<double>();
}

double JsonField::number(double lowest, double highest) const {
  if (number() < lowest || number() > highest) {
    reject(concat("a number from ", lowest, " to ", highest));
  }
  return number();
}

bool JsonField::boolean(bool fallback) const {
  return present() ? require<bool>("true or false") : fallback;
}

const std::string& JsonField::string() const { return require<std::string>("a string"); }

std::string JsonField::string(std::string_view fallback) const {
  return present() ? string() : std::string(fallback);
}

const Json::Array& JsonField::array() const { return require<Json::Array>("a list"); }

const Json::Object& JsonField::object() const { return require<Json::Object>("an object"); }

std::vector<JsonField> JsonField::items(size_t max_items) const {
  std::vector<JsonField> fields;
  if (!present()) return fields;
  if (array().size() > max_items) reject(concat("a list within the limit of ", max_items));
  fields.reserve(array().size());
  for (const Json& item : array())
    fields.emplace_back(item, concat(path_, '[', fields.size(), ']'));
  return fields;
}

std::vector<JsonField> JsonField::one_or_more(size_t max_items) const {
  return present() && !is<Json::Array>() ? std::vector{*this} : items(max_items);
}

void JsonField::reject(std::string_view expected) const {
  fail_at(path_, ErrorKind::malformed, "expected ", expected, ", found ", describe(value_));
}

void with_json_file(const std::filesystem::path& path,
                    const std::function<void(const JsonField&)>& use) {
  if (!is_file(path)) return;
  const Json json = Json::parse_file(path);
  about(path.string(), [&] { use(JsonField(json)); });
}

}  // namespace lacuna
