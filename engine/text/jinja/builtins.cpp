// Filters, tests and global functions.

#include "engine/text/jinja/builtins.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/printing.h"
#include "formats/base/utf8.h"

namespace lacuna::jinja {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

Arguments after_first(const Arguments& arguments, size_t count) {
  Arguments rest = arguments;
  const auto skipped = static_cast<ptrdiff_t>(std::min(count, rest.positional.size()));
  rest.positional.erase(rest.positional.begin(), rest.positional.begin() + skipped);
  return rest;
}

/// One filter applies a test or a filter to many items, so each must be cheap.
void expect_small(const Arguments& arguments) {
  if (Value(arguments.positional).weight() > 4096) reject("the arguments are too large");
}

Value select(std::string_view name, const Value& subject, const Arguments& arguments) {
  expect_small(arguments);
  const size_t test_index = name.ends_with("attr") ? 1 : 0;
  const Value test = arguments.get(test_index);
  const Arguments test_arguments = after_first(arguments, test_index + 1);
  Value::List kept;
  for (const Value& item : subject.items()) {
    const Value tested = test_index == 0 ? item : item_of(item, arguments.get(0));
    const bool passes = test.is<Value::Undefined>()
                            ? tested.is_true()
                            : apply_test(test.text().text(), tested, test_arguments);
    if (passes == name.starts_with("select")) kept.push_back(item);
  }
  return kept;
}

Value map(const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {"attribute"});
  expect_small(arguments);
  const Value* attribute = find(arguments.named, "attribute");
  const Value filter = arguments.get(0);
  Value::List mapped;
  size_t weight = 0;
  for (const Value& item : subject.items()) {
    mapped.push_back(attribute != nullptr
                         ? item_of(item, *attribute)
                         : apply_filter(filter.text().text(), item, after_first(arguments, 1)));
    check_size(weight += mapped.back().weight());
  }
  return mapped;
}

Value length_of(const Value& subject) {
  if (const auto* list = subject.get<Value::List>()) return Value::of(list->size());
  if (const auto* text = subject.get<MarkedText>()) {
    return Value::of(text->size() - std::ranges::count_if(text->text(), is_continuation_byte));
  }
  return Value::of(subject.items().size());
}

Value to_integer(const Value& subject) {
  if (subject.is_integer()) return subject.integer();
  int64_t result = 0;
  if (subject.is<double>() && std::abs(subject.number()) < 9e18) {
    result = static_cast<int64_t>(subject.number());
  } else if (const auto* text = subject.get<MarkedText>()) {
    std::from_chars(text->text().data(), text->text().data() + text->size(), result);
  }
  return result;
}

Value json_of(const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {"indent", "ensure_ascii"});
  if (arguments.get(0, "ensure_ascii").is_true()) refuse("argument", "ensure_ascii");
  const Value indent = arguments.get(1, "indent");
  if (!indent.is_integer()) return to_json(subject, std::nullopt);
  return to_json(subject, static_cast<size_t>(std::clamp<int64_t>(indent.integer(), 0, 256)));
}

Value range(const Arguments& arguments) {
  constexpr size_t kMaxItems = 100'000;
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = arguments.get(has_start ? 1 : 0).integer();
  const int64_t step = arguments.positional.size() > 2 ? arguments.get(2).integer() : 1;
  if (step == 0) reject("a range's step cannot be zero");
  Value::List items;
  for (int64_t i = has_start ? arguments.get(0).integer() : 0; step > 0 ? i < stop : i > stop;) {
    if (items.size() == kMaxItems) reject("a range is over the limit of ", kMaxItems, " items");
    items.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return items;
}

Value format_now(const std::string& format) {
  if (format.size() > 256) reject("the date format is too long");
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  ::localtime_r(&now, &local);
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  stream << std::put_time(&local, format.c_str());
  return Value::of(repair_utf8(stream.str()));
}

}  // namespace

void allow_only(const Arguments& arguments, std::initializer_list<std::string_view> names) {
  for (const auto& argument : arguments.named) {
    if (!is_one_of(argument.first, names)) refuse("argument", argument.first);
  }
}

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  if (name == "tojson") return json_of(subject, arguments);
  if (name == "map") return map(subject, arguments);
  if (name == "default" || name == "d") {
    const bool is_missing =
        arguments.get(1, "boolean").is_true() ? !subject.is_true() : subject.is<Value::Undefined>();
    return is_missing ? arguments.get(0, "default_value") : subject;
  }
  if (is_one_of(name, {"trim", "upper", "lower", "capitalize", "title", "replace"})) {
    return call_method(name == "trim" ? "strip" : name, to_text(subject), arguments);
  }
  const auto plain = [&](std::initializer_list<std::string_view> names) {
    if (is_one_of(name, names)) allow_only(arguments, {});
    return is_one_of(name, names);
  };
  if (plain({"select", "reject", "selectattr", "rejectattr"})) {
    return select(name, subject, arguments);
  }
  if (plain({"length", "count"})) return length_of(subject);
  if (plain({"string", "safe"})) return to_text(subject);
  if (plain({"int"})) return to_integer(subject);
  if (plain({"list"})) return subject.items();
  if (plain({"first", "last"})) return item_of(subject.items(), int64_t{name == "first" ? 0 : -1});
  if (plain({"reverse"})) return slice_of(subject, Value::None{}, Value::None{}, int64_t{-1});
  if (plain({"join"})) return call_method(name, to_text(arguments.get(0)), {{subject}});
  if (plain({"items"})) {
    return subject.is<Value::Undefined>() ? Value::List{} : call_method(name, subject, {});
  }
  refuse("filter", name);
}

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  if (name == "defined") return !subject.is<Value::Undefined>();
  if (name == "undefined") return subject.is<Value::Undefined>();
  if (name == "none") return subject.is<Value::None>();
  if (name == "boolean") return subject.is<bool>();
  if (name == "true") return subject.is<bool>() && subject.is_true();
  if (name == "false") return subject.is<bool>() && !subject.is_true();
  if (name == "integer") return subject.is<int64_t>();
  if (name == "float") return subject.is<double>();
  if (name == "number") return subject.is_number();
  if (name == "string") return subject.is<MarkedText>();
  if (name == "mapping") return subject.is<Value::Dict>();
  if (name == "iterable" || name == "sequence") {
    return subject.is<MarkedText>() || subject.is<Value::List>() || subject.is<Value::Dict>() ||
           subject.is<Value::Undefined>();
  }
  if (name == "odd" || name == "even") return (subject.integer() % 2 != 0) == (name == "odd");
  if (name == "equalto" || name == "eq") name = "==";
  if (name == "ne") name = "!=";
  if (!is_one_of(name, {"==", "!=", "<", "<=", ">", ">=", "in"})) refuse("test", name);
  return apply_operator(name, subject, arguments.get(0)).is_true();
}

bool is_global_function(std::string_view name) {
  return is_one_of(name, {"namespace", "dict", "range", "strftime_now", "raise_exception"});
}

Value call_function(std::string_view name, const Arguments& arguments) {
  if (name == "dict") return arguments.named;
  if (name == "range") return range(arguments);
  if (name == "strftime_now") return format_now(arguments.get(0).text().text());
  if (name == "raise_exception") {
    // The template has a complaint about the conversation; it is not broken itself.
    fail(ErrorKind::invalid_argument, repair_utf8(to_text(arguments.get(0)).text().substr(0, 512)));
  }
  refuse("function", name);
}

}  // namespace lacuna::jinja
