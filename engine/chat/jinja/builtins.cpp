// Filters, tests and global functions.

#include "engine/chat/jinja/builtins.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "engine/chat/jinja/operators.h"
#include "engine/chat/jinja/printing.h"
#include "formats/base/ascii.h"
#include "formats/base/os.h"
#include "formats/base/utf8.h"

namespace lacuna::jinja {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

Value length_of(const Value& subject) {
  if (const auto* list = subject.get<Value::List>()) return Value::of(list->size());
  if (const auto* text = subject.get<MarkedText>()) {
    return Value::of(text->size() - std::ranges::count_if(text->text(), is_continuation_byte));
  }
  return Value::of(subject.items().size());
}

Value to_integer(const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {"default"});
  if (subject.is_integer()) return subject.integer();
  if (subject.is<double>() && std::abs(subject.number()) < 9e18) {
    return static_cast<int64_t>(subject.number());
  }
  if (const auto* text = subject.get<MarkedText>()) {
    const std::string_view digits = trimmed(text->text());
    const char* end = digits.data() + digits.size();
    int64_t whole = 0;
    const auto [stop, error] = std::from_chars(digits.data(), end, whole);
    const std::string_view rest(stop, end);
    const bool has_fraction =
        rest.starts_with('.') && rest.find_first_not_of("0123456789", 1) == std::string::npos;
    if (error == std::errc() && (rest.empty() || has_fraction)) return whole;
  }
  const Value fallback = arguments.get(0, "default");
  return fallback.is<Value::Undefined>() ? int64_t{0} : fallback;
}

Value indent(const MarkedText& text, const Arguments& arguments) {
  allow_only(arguments, {"width", "first", "blank"});
  const Value width = arguments.get(0, "width");
  const Value count = width.is<Value::Undefined>() ? int64_t{4} : width;
  const Value margin = width.is<MarkedText>() ? width : apply_operator("*", Value::of(" "), count);
  MarkedText result;
  for (size_t begin = 0, end = 0; begin <= text.size(); begin = end + 1) {
    end = std::min(text.text().find('\n', begin), text.size());
    const bool is_indented = begin == 0 ? arguments.get(1, "first").is_true()
                                        : end > begin || arguments.get(2, "blank").is_true();
    if (is_indented) result.append(margin.text());
    result.append(text.part(begin, end + 1 - begin));
    check_size(result.size());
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
  const std::tm local = os::local_time(std::time(nullptr));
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
  if (name == "int") return to_integer(subject, arguments);
  if (name == "indent") return indent(subject.text(), arguments);
  if (const auto result = apply_sequence_filter(name, subject, arguments)) return *result;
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
  if (plain({"length", "count"})) return length_of(subject);
  if (plain({"string", "safe"})) return to_text(subject);
  if (plain({"abs"})) return apply_operator("*", subject, int64_t{subject.number() < 0 ? -1 : 1});
  if (plain({"list"})) return subject.items();
  if (plain({"first", "last"})) return item_of(subject.items(), int64_t{name == "first" ? 0 : -1});
  if (plain({"reverse"})) return slice_of(subject, Value::None{}, Value::None{}, int64_t{-1});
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
  if (name == "integer") return subject.is<int64_t>() || subject.is<Value::BigInteger>();
  if (name == "float") return subject.is<double>();
  if (name == "number") return subject.is_number();
  if (name == "string") return subject.is<MarkedText>();
  if (name == "mapping") return subject.is<Value::Dict>();
  if (name == "iterable" || name == "sequence") {
    return subject.is<MarkedText>() || subject.is<Value::List>() || subject.is<Value::Dict>() ||
           subject.is<Value::Undefined>();
  }
  if (name == "odd" || name == "even") return (subject.integer() % 2 != 0) == (name == "odd");
  if (name == "divisibleby") return !apply_operator("%", subject, arguments.get(0)).is_true();
  constexpr std::pair<std::string_view, std::string_view> kSymbols[] = {
      {"equalto", "=="}, {"eq", "=="}, {"ne", "!="},         {"lt", "<"}, {"lessthan", "<"},
      {"le", "<="},      {"gt", ">"},  {"greaterthan", ">"}, {"ge", ">="}};
  for (const auto& [word, symbol] : kSymbols) {
    if (name == word) name = symbol;
  }
  if (!is_one_of(name, {"==", "!=", "<", "<=", ">", ">=", "in"})) refuse("test", name);
  return apply_operator(name, subject, arguments.get(0)).is_true();
}

bool is_global_function(std::string_view name) {
  return is_one_of(name, {"namespace", "dict", "range", "strftime_now", "raise_exception"});
}

Value call_function(std::string_view name, const Arguments& arguments) {
  if (name == "dict" && arguments.positional.empty()) return Value::mapping_of(arguments.named);
  if (name == "range") return range(arguments);
  if (name == "strftime_now") return format_now(arguments.get(0).text().text());
  if (name == "raise_exception") {
    // The template has a complaint about the conversation; it is not broken itself.
    fail(ErrorKind::invalid_argument, repair_utf8(to_text(arguments.get(0)).text().substr(0, 512)));
  }
  refuse("function", name);
}

}  // namespace lacuna::jinja
