#include "engine/chat/jinja/printing.h"

#include "formats/base/json.h"

namespace lacuna::jinja {
namespace {

std::string python_literal(const std::string& text) {
  const bool has_only_single =
      text.find('\'') != std::string::npos && text.find('"') == std::string::npos;
  const char mark = has_only_single ? '"' : '\'';
  std::string literal(1, mark);
  for (const char byte : text) {
    const size_t control = std::string_view("\n\r\t").find(byte);
    if (byte == mark || byte == '\\' || control != std::string::npos) literal += '\\';
    literal += control == std::string::npos ? byte : "nrt"[control];
  }
  return literal + mark;
}

/// Python's `repr`, or JSON: they differ in little.
struct Printer {
  bool is_json;
  std::optional<size_t> indent;
  MarkedText out = {};

  void print_string(const std::string& text, bool from_user) {
    out.append(is_json ? Json(text).dump() : python_literal(text), from_user);
  }

  void start_line(size_t level) {
    if (indent) out.append("\n" + std::string(level * *indent, ' '));
    check_size(out.size());
  }

  template <class Items, class PrintItem>
  void print_container(std::string_view brackets, const Items& items, size_t level,
                       PrintItem print_item) {
    out.append(brackets.substr(0, 1));
    for (const auto& item : items) {
      if (&item != items.data()) out.append(indent ? "," : ", ");
      start_line(level + 1);
      print_item(item);
    }
    if (!items.empty()) start_line(level);
    out.append(brackets.substr(1));
  }

  void print(const Value& value, size_t level) {
    if (const auto* text = value.get<MarkedText>()) {
      print_string(text->text(), text->has_user_text());
    } else if (const auto* list = value.get<Value::List>()) {
      print_container("[]", *list, level, [&](const Value& item) { print(item, level + 1); });
    } else if (const auto* dict = value.get<Value::Dict>()) {
      print_container("{}", *dict, level, [&](const auto& member) {
        const Value& key = member.first;
        if (is_json && !key.is<MarkedText>()) {
          print_string(scalar_text(key), false);
        } else {
          print(key, level);
        }
        out.append(": ");
        print(member.second, level + 1);
      });
    } else {
      out.append(scalar_text(value));
    }
  }

  [[nodiscard]] std::string scalar_text(const Value& value) const {
    if (value.is<Value::None>()) return is_json ? "null" : "None";
    if (value.is<bool>() && value.is_true()) return is_json ? "true" : "True";
    if (value.is<bool>()) return is_json ? "false" : "False";
    if (value.is_integer()) return std::to_string(value.integer());
    if (const auto* big = value.get<Value::BigInteger>()) return big->digits;
    if (!value.is_number()) reject("cannot print ", value.type_name());
    const std::string digits = number_text(value.number());
    return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
  }
};

}  // namespace

MarkedText to_text(const Value& value) {
  if (value.is<MarkedText>()) return value.text();
  if (value.is<Value::Undefined>()) return {};
  Printer printer{.is_json = false, .indent = std::nullopt};
  printer.print(value, 0);
  return printer.out;
}

MarkedText to_json(const Value& value, std::optional<size_t> indent) {
  Printer printer{.is_json = true, .indent = indent};
  printer.print(value, 0);
  return printer.out;
}

}  // namespace lacuna::jinja
