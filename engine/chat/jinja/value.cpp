#include "engine/chat/jinja/value.h"

#include <algorithm>
#include <array>

#include "formats/base/utf8.h"

namespace lacuna::jinja {
namespace {

bool is_key(const std::string& name, std::string_view key) { return name == key; }
bool is_key(const Value& name, const Value& key) { return are_equal(name, key); }

template <class Members, class Key>
auto* find_member(Members& members, const Key& key) {
  const auto member =
      std::ranges::find_if(members, [&](const auto& one) { return is_key(one.first, key); });
  return member == members.end() ? nullptr : &member->second;
}

template <class Members, class Key>
void assign_member(Members& members, const Key& key, Value value) {
  constexpr size_t kMaxKeys = 1024;
  if (Value* member = find_member(members, key)) {
    *member = std::move(value);
    return;
  }
  if (members.size() == kMaxKeys) reject("more names or keys than the limit of ", kMaxKeys);
  members.emplace_back(key, std::move(value));
}

}  // namespace

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(Function value) : data_(std::make_shared<const Function>(std::move(value))) {}

Value::Value(BigInteger value) : weight_(8 + value.digits.size()) {
  data_ = std::make_shared<const BigInteger>(std::move(value));
}

Value::Value(MarkedText text) : weight_(8 + text.size()) {
  check_size(text.size());
  data_ = std::make_shared<const MarkedText>(std::move(text));
}

Value::Value(List items) {
  for (const Value& item : items) contain(item);
  data_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict members) {
  for (const auto& [key, item] : members) {
    contain(key);
    contain(item);
  }
  data_ = std::make_shared<const Dict>(std::move(members));
}

Value Value::mapping_of(const Names& members) {
  Dict dict;
  dict.reserve(members.size());
  for (const auto& [name, value] : members) dict.emplace_back(of(name), value);
  return dict;
}

void Value::contain(const Value& item) {
  constexpr size_t kMaxDepth = 32;
  weight_ += sizeof(Value) + item.weight_;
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
      "an undefined value", "none",     "a boolean", "an integer", "a float",       "a namespace",
      "a function",         "a string", "a list",    "a mapping",  "a huge integer"};
  return kNames[data_.index()];
}

int64_t Value::integer() const {
  if (const auto* value = get<int64_t>()) return *value;
  if (const auto* value = get<bool>()) return *value ? 1 : 0;
  reject("expected a whole number, found ", type_name());
}

double Value::number() const {
  if (const auto* big = get<BigInteger>()) return number_of(big->digits).value_or(0);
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
    for (const auto& member : *dict) items.push_back(member.first);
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

bool are_equal(const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.is<MarkedText>() && right.is<MarkedText>()) {
    return left.text().text() == right.text().text();
  }
  if (left.is<Value::List>() && right.is<Value::List>()) {
    return std::ranges::equal(*left.get<Value::List>(), *right.get<Value::List>(), are_equal);
  }
  if (left.is<Value::Dict>() && right.is<Value::Dict>()) {
    const Value::Dict& others = *right.get<Value::Dict>();
    return left.get<Value::Dict>()->size() == others.size() &&
           std::ranges::all_of(*left.get<Value::Dict>(), [&](const auto& member) {
             const Value* other = find(others, member.first);
             return other != nullptr && are_equal(member.second, *other);
           });
  }
  return (left.is<Value::None>() && right.is<Value::None>()) ||
         (left.is<Value::Undefined>() && right.is<Value::Undefined>());
}

const Value* find(const Value::Names& members, std::string_view key) {
  return find_member(members, key);
}

const Value* find(const Value::Dict& members, const Value& key) {
  return find_member(members, key);
}

void assign(Value::Names& members, std::string_view key, Value value) {
  assign_member(members, key, std::move(value));
}

void assign(Value::Dict& members, const Value& key, Value value) {
  if (key.is<Value::List>() || key.is<Value::Dict>()) reject("a key cannot be ", key.type_name());
  assign_member(members, key, std::move(value));
}

void check_size(uint64_t bytes) {
  if (bytes > kMaxBytes) reject("its output or a value is over the limit of ", kMaxBytes, " bytes");
}

}  // namespace lacuna::jinja
