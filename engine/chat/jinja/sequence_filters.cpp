// The filters that go through a sequence item by item.

#include <algorithm>
#include <charconv>

#include "engine/chat/jinja/builtins.h"
#include "engine/chat/jinja/operators.h"
#include "engine/chat/jinja/printing.h"
#include "formats/base/ascii.h"

namespace lacuna::jinja {
namespace {

Arguments after_first(const Arguments& arguments, size_t count) {
  Arguments rest = arguments;
  const auto skipped = static_cast<ptrdiff_t>(std::min(count, rest.positional.size()));
  rest.positional.erase(rest.positional.begin(), rest.positional.begin() + skipped);
  return rest;
}

/// `path` is undefined for the item itself, a key, or keys and indices with dots between them.
Value attribute_of(Value item, const Value& path) {
  if (path.is<Value::Undefined>()) return item;
  if (!path.is<MarkedText>()) return item_of(item, path);
  for (std::string_view rest = path.text().text(); !rest.empty();) {
    const std::string_view key = take_until(rest, '.');
    const char* end = key.data() + key.size();
    int64_t index = 0;
    const bool is_index = std::from_chars(key.data(), end, index).ptr == end;
    item = item_of(item, is_index ? Value(index) : Value::of(std::string(key)));
  }
  return item;
}

/// Jinja lets `select` and `map` take anything that is false, such as none, for an empty list.
Value::List items_or_nothing(const Value& subject) {
  return subject.is_true() ? subject.items() : Value::List{};
}

Value select(std::string_view name, const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {});
  const size_t test_index = name.ends_with("attr") ? 1 : 0;
  const Value test = arguments.get(test_index);
  const Arguments test_arguments = after_first(arguments, test_index + 1);
  Value::List kept;
  for (const Value& item : items_or_nothing(subject)) {
    const Value tested = test_index == 0 ? item : attribute_of(item, arguments.get(0));
    const bool passes = test.is<Value::Undefined>()
                            ? tested.is_true()
                            : apply_test(test.text().text(), tested, test_arguments);
    if (passes == name.starts_with("select")) kept.push_back(item);
  }
  return kept;
}

Value map(std::string_view /*name*/, const Value& subject, const Arguments& arguments) {
  const Value* attribute = find(arguments.named, "attribute");
  const Value* fallback = find(arguments.named, "default");
  const Value filter = arguments.get(0);
  Value::List mapped;
  size_t weight = 0;
  for (const Value& item : items_or_nothing(subject)) {
    const Value result = attribute != nullptr
                             ? attribute_of(item, *attribute)
                             : apply_filter(filter.text().text(), item, after_first(arguments, 1));
    mapped.push_back(result.is<Value::Undefined>() && fallback != nullptr ? *fallback : result);
    check_size(weight += mapped.back().weight());
  }
  return mapped;
}

Value join_items(std::string_view name, const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {"d", "attribute"});
  Value::List items = subject.items();
  for (Value& item : items) item = attribute_of(item, arguments.get(1, "attribute"));
  // Without Value(), compilers differ on whether the braces hold one list or its items.
  return call_method(name, to_text(arguments.get(0, "d")), {{Value(std::move(items))}});
}

struct KeyedItem {
  Value key;
  Value item;
};

std::vector<KeyedItem> with_keys(const Value& subject, const Value& attribute, bool heeds_case) {
  std::vector<KeyedItem> items;
  for (const Value& item : subject.items()) {
    const Value key = attribute_of(item, attribute);
    items.push_back(
        {key.is<MarkedText>() && !heeds_case ? call_method("lower", key, {}) : key, item});
  }
  return items;
}

Value::List sorted(std::vector<KeyedItem> items, bool is_reversed) {
  std::ranges::stable_sort(items, [&](const KeyedItem& left, const KeyedItem& right) {
    const std::partial_ordering relation = order("sort", left.key, right.key);
    if (relation == std::partial_ordering::unordered) reject("cannot sort NaN");
    return is_reversed ? std::is_gt(relation) : std::is_lt(relation);
  });
  Value::List result;
  for (KeyedItem& one : items) result.push_back(std::move(one.item));
  return result;
}

Value sort(std::string_view /*name*/, const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {"reverse", "case_sensitive", "attribute"});
  return sorted(with_keys(subject, arguments.get(2, "attribute"),
                          arguments.get(1, "case_sensitive").is_true()),
                arguments.get(0, "reverse").is_true());
}

Value dictsort(std::string_view /*name*/, const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {"case_sensitive", "by", "reverse"});
  const int64_t part = are_equal(arguments.get(1, "by"), Value::of("value")) ? 1 : 0;
  return sorted(with_keys(call_method("items", subject, {}), part,
                          arguments.get(0, "case_sensitive").is_true()),
                arguments.get(2, "reverse").is_true());
}

std::vector<KeyedItem> with_keys(const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {"case_sensitive", "attribute"});
  return with_keys(subject, arguments.get(1, "attribute"),
                   arguments.get(0, "case_sensitive").is_true());
}

Value extreme(std::string_view name, const Value& subject, const Arguments& arguments) {
  return item_of(sorted(with_keys(subject, arguments), name == "max"), int64_t{0});
}

Value unique(std::string_view /*name*/, const Value& subject, const Arguments& arguments) {
  Value::Dict seen;
  for (const auto& [key, item] : with_keys(subject, arguments)) {
    if (find(seen, key) == nullptr) assign(seen, key, item);
  }
  return call_method("values", std::move(seen), {});
}

Value sum(std::string_view /*name*/, const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {"attribute"});
  if (arguments.positional.size() > 1) refuse("argument", "start");
  Value total = int64_t{0};
  for (const Value& item : subject.items()) {
    total = apply_operator("+", total, attribute_of(item, arguments.get(0, "attribute")));
  }
  return total;
}

using SequenceFilter = Value (*)(std::string_view name, const Value&, const Arguments&);

constexpr std::pair<std::string_view, SequenceFilter> kSequenceFilters[] = {
    {"select", select}, {"reject", select},   {"selectattr", select}, {"rejectattr", select},
    {"map", map},       {"join", join_items}, {"sort", sort},         {"dictsort", dictsort},
    {"min", extreme},   {"max", extreme},     {"unique", unique},     {"sum", sum}};

}  // namespace

std::optional<Value> apply_sequence_filter(std::string_view name, const Value& subject,
                                           const Arguments& arguments) {
  for (const auto& [known, filter] : kSequenceFilters) {
    if (name != known) continue;
    // The arguments are used for each item, and are charged only once.
    if (Value(arguments.positional).weight() + Value::mapping_of(arguments.named).weight() > 4096) {
      reject("the arguments are too large");
    }
    return filter(name, subject, arguments);
  }
  return std::nullopt;
}

}  // namespace lacuna::jinja
