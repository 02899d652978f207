#include "engine/text/jinja/value.h"

#include <algorithm>
#include <array>

#include "formats/base/utf8.h"

namespace lacuna::jinja {

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(Function value) : data_(std::make_shared<const Function>(std::move(value))) {}

Value::Value(MarkedText text) : weight_(8 + text.size()) {
  check_size(text.size());
  data_ = std::make_shared<const MarkedText>(std::move(text));
}

Value::Value(List items) {
  for (const Value& item : items) contain(item, 0);
  data_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict members) {
  for (const auto& [key, item] : members) contain(item, key.size());
  data_ = std::make_shared<const Dict>(std::move(members));
}

void Value::contain(const Value& item, size_t key_size) {
  constexpr size_t kMaxDepth = 32;
  weight_ += sizeof(Value) + key_size + item.weight_;
  depth_ = std::max(depth_, item.depth_ + 1);
  check_size(weight_);
  if (depth_ > kMaxDepth) reject("a value is nested deeper than the limit of ", kMaxDepth);
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (const auto* string = get<MarkedText>()) return string->size() != 0;
  if (const auto* list = get<List>()) return !list->empty();
  if (const auto* dict = get<Dict>()) return !dict->empty();
  return !is<Undefined>() && !is<None>();
}

const char* Value::type_name() const {
  constexpr std::array kNames{
      "an undefined value", "none",       "a boolean", "an integer", "a float",
      "a namespace",        "a function", "a string",  "a list",     "a mapping"};
  return kNames[data_.index()];
}

int64_t Value::integer() const {
  if (const auto* value = get<int64_t>()) return *value;
  if (const auto* value = get<bool>()) return *value ? 1 : 0;
  reject("expected a whole number, found ", type_name());
}

double Value::number() const {
  const auto* value = get<double>();
  return value != nullptr ? *value : static_cast<double>(integer());
}

const MarkedText& Value::text() const {
  const auto* string = get<MarkedText>();
  if (string == nullptr) reject("expected a string, found ", type_name());
  return *string;
}

Value::List Value::items() const {
  if (const auto* list = get<List>()) return *list;
  List items;
  if (const auto* dict = get<Dict>()) {
    for (const auto& member : *dict) items.push_back(of(member.first));
  } else if (const auto* string = get<MarkedText>()) {
    check_size(uint64_t{string->size()} * sizeof(Value));
    for (size_t at = 0, size = 0; at < string->size(); at += size) {
      size = first_character(std::string_view(string->text()).substr(at)).size;
      items.emplace_back(string->part(at, size));
    }
  } else if (!is<Undefined>()) {
    reject("cannot loop over ", type_name());
  }
  return items;
}

const Value* find(const Value::Dict& members, std::string_view key) {
  const auto member = std::ranges::find(members, key, &Value::Dict::value_type::first);
  return member == members.end() ? nullptr : &member->second;
}

void assign(Value::Dict& members, std::string_view key, Value value) {
  constexpr size_t kMaxKeys = 1024;
  const auto member = std::ranges::find(members, key, &Value::Dict::value_type::first);
  if (member != members.end()) {
    member->second = std::move(value);
    return;
  }
  if (members.size() == kMaxKeys) reject("more names or keys than the limit of ", kMaxKeys);
  members.emplace_back(key, std::move(value));
}

void check_size(uint64_t bytes) {
  if (bytes > kMaxBytes) reject("its output or a value is over the limit of ", kMaxBytes, " bytes");
}

}  // namespace lacuna::jinja
