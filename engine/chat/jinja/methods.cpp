// The methods of strings and mappings.

#include <utf8proc.h>

#include <algorithm>

#include "engine/chat/jinja/builtins.h"
#include "engine/chat/jinja/operators.h"
#include "engine/chat/jinja/printing.h"
#include "formats/base/utf8.h"

namespace lacuna::jinja {
namespace {

constexpr size_t kNotFound = std::string::npos;

bool is_python_space(char32_t code) { return is_white_space(code) || (code >= 28 && code <= 31); }

size_t limit_of(const Value& count) {
  if (!count.is_integer() || count.integer() < 0) return kNotFound;
  return static_cast<size_t>(std::min<int64_t>(count.integer(), kMaxBytes));
}

MarkedText strip(const MarkedText& text, const Value& characters, bool left, bool right) {
  constexpr size_t kMaxSetBytes = 256;
  if (characters.weight() > kMaxSetBytes) reject("too many characters to strip");
  const auto is_stripped = [&](std::string_view character) {
    return characters.is<MarkedText>() ? characters.text().text().find(character) != kNotFound
                                       : is_python_space(first_character(character).code);
  };
  std::string_view rest = text.text();
  while (left && !rest.empty() && is_stripped(rest.substr(0, first_character(rest).size))) {
    rest.remove_prefix(first_character(rest).size);
  }
  while (right && !rest.empty() &&
         is_stripped(rest.substr(rest.size() - last_character(rest).size))) {
    rest.remove_suffix(last_character(rest).size);
  }
  return text.part(static_cast<size_t>(rest.data() - text.text().data()), rest.size());
}

Value::List split_at(const MarkedText& text, const std::string& separator, size_t limit) {
  if (separator.empty()) reject("the separator is empty");
  Value::List parts;
  size_t done = 0;
  for (size_t at = 0; parts.size() < limit; done = at + separator.size()) {
    at = find_text(text.text(), separator, done);
    if (at == kNotFound) break;
    parts.emplace_back(text.part(done, at - done));
    check_size(parts.size() * sizeof(Value));
  }
  parts.emplace_back(text.part(done));
  return parts;
}

Value::List split_at_spaces(const MarkedText& text, size_t limit) {
  const std::string_view bytes = text.text();
  size_t at = 0;
  const auto skip = [&](bool spaces) {
    while (at < bytes.size() && is_python_space(first_character(bytes.substr(at)).code) == spaces) {
      at += first_character(bytes.substr(at)).size;
    }
  };
  Value::List words;
  for (skip(true); at < bytes.size(); skip(true)) {
    const size_t begin = at;
    skip(false);
    if (words.size() == limit) at = bytes.size();
    words.emplace_back(text.part(begin, at - begin));
    check_size(words.size() * sizeof(Value));
  }
  return words;
}

MarkedText join(const MarkedText& separator, const Value::List& items) {
  MarkedText text;
  for (const Value& item : items) {
    if (&item != items.data()) text.append(separator);
    text.append(to_text(item));
    check_size(text.size());
  }
  return text;
}

MarkedText change_case(std::string_view method, const MarkedText& text) {
  MarkedText result;
  bool follows_letter = false;
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = first_character(std::string_view(text.text()).substr(at));
    const auto code = static_cast<utf8proc_int32_t>(character.code);
    const bool is_upper = method == "upper" || (method == "capitalize" && at == 0) ||
                          (method == "title" && !follows_letter);
    std::string changed;
    append_utf8(changed,
                static_cast<char32_t>(is_upper ? utf8proc_toupper(code) : utf8proc_tolower(code)));
    result.append(changed, text.has_user_text(at, 1));
    follows_letter = utf8proc_toupper(code) != utf8proc_tolower(code);
    at += character.size;
  }
  return result;
}

bool has_affix(const std::string& text, const Value& affixes, bool at_start) {
  const Value::List options = affixes.is<Value::List>() ? affixes.items() : Value::List{affixes};
  return std::ranges::any_of(options, [&](const Value& affix) {
    return at_start ? text.starts_with(affix.text().text()) : text.ends_with(affix.text().text());
  });
}

Value call_string_method(std::string_view name, const MarkedText& text,
                         const Arguments& arguments) {
  const Value first = arguments.get(0, "sep");
  if (arguments.positional.size() > 1 && name != "split" && name != "replace") {
    refuse("second argument of the string method", name);
  }
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    return strip(text, first, name != "rstrip", name != "lstrip");
  }
  if (name == "startswith" || name == "endswith") {
    return has_affix(text.text(), first, name == "startswith");
  }
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title") {
    return change_case(name, text);
  }
  if (name == "split") {
    const size_t limit = limit_of(arguments.get(1, "maxsplit"));
    return first.is<MarkedText>() ? split_at(text, first.text().text(), limit)
                                  : split_at_spaces(text, limit);
  }
  if (name == "replace") {
    return join(arguments.get(1).text(),
                split_at(text, first.text().text(), limit_of(arguments.get(2, "count"))));
  }
  if (name == "removeprefix" || name == "removesuffix") {
    const bool at_start = name == "removeprefix";
    const size_t size = has_affix(text.text(), first, at_start) ? first.text().size() : 0;
    return text.part(at_start ? size : 0, text.size() - size);
  }
  if (name == "count") return Value::of(split_at(text, first.text().text(), kNotFound).size() - 1);
  if (name == "join") return join(text, first.items());
  refuse("string method", name);
}

Value call_mapping_method(std::string_view name, const Value::Dict& members,
                          const Arguments& arguments) {
  if (name == "get") {
    if (const Value* member = find(members, arguments.get(0))) return *member;
    return arguments.positional.size() > 1 ? arguments.get(1) : Value::None{};
  }
  if (name != "items" && name != "keys" && name != "values") refuse("mapping method", name);
  Value::List result;
  for (const auto& [key, value] : members) {
    if (name == "items") result.emplace_back(Value::List{key, value});
    if (name == "keys") result.push_back(key);
    if (name == "values") result.push_back(value);
  }
  return result;
}

}  // namespace

Value call_method(std::string_view name, const Value& subject, const Arguments& arguments) {
  allow_only(arguments, {"sep", "maxsplit", "count"});
  if (subject.is<MarkedText>()) return call_string_method(name, subject.text(), arguments);
  if (subject.is<Value::Dict>()) {
    return call_mapping_method(name, *subject.get<Value::Dict>(), arguments);
  }
  refuse(concat("method of ", subject.type_name()), name);
}

}  // namespace lacuna::jinja
