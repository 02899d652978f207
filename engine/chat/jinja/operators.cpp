#include "engine/chat/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/chat/jinja/printing.h"
#include "formats/base/os.h"

namespace lacuna::jinja {
namespace {

[[noreturn]] void reject_operands(std::string_view name, const Value& left, const Value& right) {
  reject("cannot apply ", name, " to ", left.type_name(), " and ", right.type_name());
}

bool contains(const Value& container, const Value& item) {
  if (container.is<MarkedText>()) {
    return find_text(container.text().text(), item.text().text()) != std::string::npos;
  }
  return std::ranges::any_of(container.items(),
                             [&](const Value& other) { return are_equal(item, other); });
}

Value integer_arithmetic(std::string_view name, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  if (name == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (name == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (name == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (left == INT64_MIN) {
    overflows = true;
  } else {
    const bool rounds_down = left % right != 0 && (left < 0) != (right < 0);
    result = name == "%" ? left % right + (rounds_down ? right : 0)
                         : left / right - (rounds_down ? 1 : 0);
  }
  if (overflows) reject("an integer overflows");
  return result;
}

Value arithmetic(std::string_view name, const Value& left, const Value& right) {
  const double x = left.number();
  const double y = right.number();
  if (y == 0 && (name == "/" || name == "//" || name == "%")) reject("division by zero");
  if (name == "/") return x / y;
  if (left.is_integer() && right.is_integer()) {
    return integer_arithmetic(name, left.integer(), right.integer());
  }
  if (name == "+") return x + y;
  if (name == "-") return x - y;
  if (name == "*") return x * y;
  return name == "%" ? x - y * std::floor(x / y) : std::floor(x / y);
}

Value join_texts(const Value::List& parts) {
  MarkedText text;
  for (const Value& part : parts) text.append(to_text(part));
  return text;
}

Value repeat(const MarkedText& text, int64_t count) {
  count = text.size() == 0 ? 0 : std::clamp<int64_t>(count, 0, kMaxBytes + 1);
  check_size(static_cast<uint64_t>(count) * text.size());
  MarkedText result;
  while (count-- > 0) result.append(text);
  return result;
}

}  // namespace

size_t find_text(std::string_view text, std::string_view wanted, size_t start) {
  const size_t found = os::find_bytes(text.substr(start), wanted);
  return found == std::string::npos ? found : start + found;
}

std::partial_ordering order(std::string_view name, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return left.number() <=> right.number();
  if (!left.is<MarkedText>() || !right.is<MarkedText>()) reject_operands(name, left, right);
  return left.text().text().compare(right.text().text()) <=> 0;
}

Value apply_operator(std::string_view name, const Value& left, const Value& right) {
  if (name == "==") return are_equal(left, right);
  if (name == "!=") return !are_equal(left, right);
  if (name == "in") return contains(right, left);
  if (name == "not in") return !contains(right, left);
  if (name == "<") return std::is_lt(order(name, left, right));
  if (name == "<=") return std::is_lteq(order(name, left, right));
  if (name == ">") return std::is_gt(order(name, left, right));
  if (name == ">=") return std::is_gteq(order(name, left, right));
  if (name == "~" || (name == "+" && left.is<MarkedText>() && right.is<MarkedText>())) {
    return join_texts({left, right});
  }
  if (left.is_number() && right.is_number()) return arithmetic(name, left, right);
  if (name == "*" && left.is<MarkedText>()) return repeat(left.text(), right.integer());
  if (name == "+" && left.is<Value::List>() && right.is<Value::List>()) {
    Value::List items = left.items();
    for (const Value& item : *right.get<Value::List>()) items.push_back(item);
    return items;
  }
  reject_operands(name, left, right);
}

Value item_of(const Value& container, const Value& key) {
  if (container.is<Value::Undefined>()) {
    reject("cannot look up ", quote(to_text(key).text()), " in an undefined value");
  }
  if (const auto* dict = container.get<Value::Dict>()) {
    const Value* member = find(*dict, key);
    return member == nullptr ? Value() : *member;
  }
  if (!key.is_integer()) return {};
  if (container.is<MarkedText>()) return item_of(container.items(), key);
  const auto* list = container.get<Value::List>();
  if (list == nullptr) return {};
  const int64_t index = key.integer() + (key.integer() < 0 ? std::ssize(*list) : 0);
  return index >= 0 && index < std::ssize(*list) ? (*list)[static_cast<size_t>(index)] : Value();
}

Value slice_of(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  if (!sequence.is<Value::List>() && !sequence.is<MarkedText>()) {
    reject("cannot slice ", sequence.type_name());
  }
  const Value::List items = sequence.items();
  const int64_t size = std::ssize(items);
  const int64_t stride =
      step.is<Value::None>() ? 1 : std::clamp<int64_t>(step.integer(), -size - 1, size + 1);
  if (stride == 0) reject("a slice's step cannot be zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is<Value::None>()) return fallback;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), low, high);
  };
  const int64_t end = bound(stop, stride > 0 ? high : low);
  Value::List taken;
  for (int64_t i = bound(start, stride > 0 ? low : high); stride > 0 ? i < end : i > end;
       i += stride) {
    taken.push_back(items[static_cast<size_t>(i)]);
  }
  return sequence.is<MarkedText>() ? join_texts(taken) : Value(std::move(taken));
}

}  // namespace lacuna::jinja
