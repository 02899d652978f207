#include "formats/base/json.h"

// The only file that sees RapidJSON. The namespace keeps it apart from a host program's copy.
// Its document.h is left out: that of 1.1.0 does not compile with GCC 14 or Clang 19.
#define RAPIDJSON_NAMESPACE lacuna_rapidjson
#ifdef __clang__
// RapidJSON 1.1.0 adds to the null pointer of its empty stack, only to compare the sum.
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/reader.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include <algorithm>
#include <charconv>
#include <cmath>

#include "formats/base/error.h"
#include "formats/base/file_kind.h"
#include "formats/base/text_file.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

namespace rapid = lacuna_rapidjson;

/// RapidJSON does not check what malloc returns.
struct ThrowingAllocator : rapid::CrtAllocator {
  void* Realloc(void* old, size_t old_size, size_t size) {  // NOLINT(readability-identifier-naming)
    void* memory = CrtAllocator::Realloc(old, old_size, size);
    if (memory == nullptr && size != 0) throw std::bad_alloc();
    return memory;
  }
};

template <class Integer>
bool parse_whole(std::string_view digits, Integer& value) {
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

Json parse_number(std::string_view digits, bool is_verbatim) {
  if (int64_t integer = 0; parse_whole(digits, integer)) return integer;
  if (uint64_t integer = 0; parse_whole(digits, integer)) return integer;
  if (digits == "NaN") return std::nan("");
  if (digits == "Infinity") return HUGE_VAL;
  if (digits == "-Infinity") return -HUGE_VAL;
  const std::optional<double> number = number_of(digits);
  if (!number) fail(ErrorKind::malformed, "cannot read the number ", quote(digits));
  if (!is_verbatim && digits.find_first_of(".eE") != std::string_view::npos) return *number;
  return Json::Numeral{std::string(digits)};
}

// NOLINTBEGIN(readability-identifier-naming): RapidJSON names a handler's methods
class TreeBuilder : public rapid::BaseReaderHandler<rapid::UTF8<>, TreeBuilder> {
 public:
  TreeBuilder(size_t max_values, bool is_verbatim)
      : max_values_(max_values), is_verbatim_(is_verbatim) {}

  bool Null() { return add({}); }
  bool Bool(bool value) { return add(value); }
  bool RawNumber(const char* text, size_t size, bool) {
    return add(parse_number({text, size}, is_verbatim_));
  }
  bool String(const char* text, size_t size, bool) {
    // An escaped lone surrogate is the one invalid sequence that the reader lets through.
    const std::string_view view(text, size);
    return add(valid_utf8_prefix(view) == size ? std::string(view) : repair_utf8(view));
  }
  bool StartObject() { return open(); }
  bool StartArray() { return open(); }

  bool EndObject(size_t count) {
    Json::Object members;
    members.reserve(count);
    for (size_t i = pending_.size() - 2 * count; i < pending_.size(); i += 2) {
      members.emplace_back(*pending_[i].get<std::string>(), std::move(pending_[i + 1]));
    }
    return close(2 * count, std::move(members));
  }

  bool EndArray(size_t count) {
    const auto end = std::make_move_iterator(pending_.end());
    return close(count, Json::Array(end - static_cast<ptrdiff_t>(count), end));
  }

  Json take_root() { return std::move(pending_.front()); }

 private:
  bool add(Json value) {
    if (++values_ > max_values_) {
      fail(ErrorKind::unsupported, "the JSON has more than the limit of ", max_values_, " values");
    }
    pending_.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (++depth_ > Json::kMaxDepth) {
      fail(ErrorKind::unsupported, "the JSON's nesting depth is over the limit of ",
           Json::kMaxDepth);
    }
    return true;
  }

  bool close(size_t children, Json container) {
    --depth_;
    pending_.resize(pending_.size() - children);
    return add(std::move(container));
  }

  std::vector<Json> pending_;  ///< The keys and values of the containers that are still open.
  size_t max_values_;
  bool is_verbatim_;
  size_t depth_ = 0;
  size_t values_ = 0;
};

struct StringSink {
  using Ch = char;
  void Put(char byte) { text += byte; }
  void Flush() {}
  std::string text;
};
// NOLINTEND(readability-identifier-naming)

template <class Writer>
void write_string(Writer& writer, const std::string& text) {
  const std::string valid = repair_utf8(text);
  writer.String(valid.data(), static_cast<rapid::SizeType>(valid.size()));
}

template <class Writer>
void write_value(Writer& writer, const Json& value) {
  if (const auto* flag = value.get<bool>()) {
    writer.Bool(*flag);
  } else if (const auto* integer = value.get<int64_t>()) {
    writer.Int64(*integer);
  } else if (const auto* large = value.get<uint64_t>()) {
    writer.Uint64(*large);
  } else if (const auto* numeral = value.get<Json::Numeral>()) {
    writer.RawValue(numeral->digits.data(), numeral->digits.size(), rapid::kNumberType);
  } else if (const auto* number = value.get<double>(); number && std::isfinite(*number)) {
    writer.Double(*number);
  } else if (const auto* text = value.get<std::string>()) {
    write_string(writer, *text);
  } else if (const auto* items = value.get<Json::Array>()) {
    writer.StartArray();
    for (const Json& item : *items) write_value(writer, item);
    writer.EndArray();
  } else if (const auto* members = value.get<Json::Object>()) {
    writer.StartObject();
    for (const auto& [key, member] : *members) {
      write_string(writer, key);
      write_value(writer, member);
    }
    writer.EndObject();
  } else {
    writer.Null();
  }
}

[[noreturn]] void fail_to_parse(std::string_view text, size_t offset, std::string_view reason) {
  refuse_foreign_file(as_bytes(text), "JSON");
  const auto line = 1 + std::ranges::count(text.substr(0, offset), '\n');
  fail(ErrorKind::malformed, "invalid JSON at line ", line, " (byte ", offset, "): ", reason);
}

Json parse_tree(std::string_view text, TreeBuilder builder) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (const size_t valid = valid_utf8_prefix(text); valid < text.size()) {
    fail_to_parse(text, valid, "The text is not UTF-8.");
  }
  rapid::MemoryStream stream(text.data(), text.size());
  rapid::GenericReader<rapid::UTF8<>, rapid::UTF8<>, ThrowingAllocator> reader;
  constexpr unsigned kFlags =
      rapid::kParseIterativeFlag | rapid::kParseNumbersAsStringsFlag | rapid::kParseNanAndInfFlag;
  const rapid::ParseResult result = reader.Parse<kFlags>(stream, builder);
  if (result.IsError())
    fail_to_parse(text, result.Offset(), rapid::GetParseError_En(result.Code()));
  if (stream.Tell() < text.size()) fail_to_parse(text, stream.Tell(), "A zero byte follows it.");
  return builder.take_root();
}

}  // namespace

// If the copy constructor of GCC 12's variant throws, it destroys a value that it never made.
Json::Json(const Json& other)
    : value_(std::visit([](const auto& value) { return Variant(value); }, other.value_)) {}
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) { return *this = Json(other); }
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

Json Json::parse(std::string_view text, size_t max_values) {
  return parse_tree(text, {max_values, false});
}

Json Json::parse_verbatim(std::string_view text) { return parse_tree(text, {kMaxValues, true}); }

Json Json::parse_file(const std::filesystem::path& path) {
  const std::string text = read_text_file(path);
  return about(path.string(), [&] { return parse(text); });
}

std::string Json::dump() const {
  StringSink sink;
  rapid::Writer<StringSink, rapid::UTF8<>, rapid::UTF8<>, ThrowingAllocator> writer(sink);
  write_value(writer, *this);
  return std::move(sink.text);
}

std::string Json::dump_indented() const {
  StringSink sink;
  rapid::PrettyWriter<StringSink, rapid::UTF8<>, rapid::UTF8<>, ThrowingAllocator> writer(sink);
  writer.SetIndent(' ', 2);
  writer.SetFormatOptions(rapid::kFormatSingleLineArray);
  write_value(writer, *this);
  return std::move(sink.text);
}

const Json* Json::find(std::string_view key) const {
  const Json* found = nullptr;
  if (const auto* members = get<Object>()) {
    for (const auto& [name, value] : *members) {
      if (name == key) found = &value;
    }
  }
  return found;
}

void Json::set(std::string_view key, Json value) {
  if (get<Object>() == nullptr) value_ = Object();
  auto& members = std::get<Object>(value_);
  Json* last = nullptr;
  for (auto& [name, member] : members) {
    if (name != key) continue;
    if (last != nullptr) *last = value;
    last = &member;
  }
  (last != nullptr ? *last : members.emplace_back(key, Json()).second) = std::move(value);
}

}  // namespace lacuna
