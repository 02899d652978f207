#include "engine/chat/call_arguments.h"

#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr std::pair<std::string_view, std::string_view> kPythonWords[] = {
    {"True", "true"}, {"False", "false"}, {"None", "null"}};

/// Each step says whether the text had all of its part.
class ArgumentsTranslator {
 public:
  ArgumentsTranslator(std::string_view text, const Notation& notation)
      : rest_(text), notation_(notation) {}

  std::optional<Json> arguments() { return parsed(bare_members()); }
  std::optional<Json> literal() { return parsed(value()); }

 private:
  [[nodiscard]] std::optional<Json> parsed(bool is_whole) const try {
    return is_whole && rest_.empty() ? std::optional(Json::parse_verbatim(json_)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kAsciiSpaces), rest_.size()));
  }

  /// Any white space may stand for that of the notation.
  bool take_mark(std::string_view mark) {
    skip_space();
    return take(trimmed(mark));
  }

  bool take(std::string_view expected) {
    if (!rest_.starts_with(expected)) return false;
    rest_.remove_prefix(expected.size());
    return true;
  }

  std::optional<std::string_view> take_through(std::string_view end) {
    const size_t size = rest_.find(end);
    if (size == std::string_view::npos) return std::nullopt;
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size + end.size());
    return taken;
  }

  bool write_string(std::optional<std::string_view> text) {
    if (text) json_ += Json(std::string(*text)).dump();
    return text.has_value();
  }

  bool bare_members() {
    if (!take_mark(notation_.open)) return false;
    json_ += '{';
    for (bool is_first = true; !take_mark(notation_.close); is_first = false) {
      if (!(is_first || take_mark(notation_.separator)) || !take_mark(notation_.before_key)) {
        return false;
      }
      if (!is_first) json_ += ", ";
      if (!write_string(take_through(trimmed(notation_.after_key)))) return false;
      json_ += ": ";
      if (!(notation_.has_bare_strings ? bare_string() : value())) return false;
    }
    json_ += '}';
    return true;
  }

  /// One line end on either side belongs to the notation.
  bool bare_string() {
    take("\n");
    std::optional<std::string_view> text = take_through(trimmed(notation_.after_value));
    if (text && text->ends_with('\n')) text->remove_suffix(1);
    return write_string(text);
  }

  bool value() {
    skip_space();
    const bool is_whole = ++depth_ <= Json::kMaxDepth && unchecked_value();
    --depth_;
    return is_whole;
  }

  bool unchecked_value() {
    if (!notation_.raw_quote.empty()) {
      if (take(notation_.raw_quote)) return write_string(take_through(notation_.raw_quote));
      if (rest_.starts_with(notation_.open)) return bare_members();
    }
    if (rest_.starts_with('"') || rest_.starts_with('\'')) return quoted_string();
    if (take("[")) return container('[', "]");
    if (take("{")) return container('{', "}");
    std::string_view word = rest_.substr(0, rest_.find_first_of(",:)]} \t\n"));
    rest_.remove_prefix(word.size());
    for (const auto& [python, json] : kPythonWords) {
      if (word == python) word = json;
    }
    json_ += word;
    // The parser would also take NaN and Infinity.
    return word == "true" || word == "false" || word == "null" || number_of(word);
  }

  bool container(char open, std::string_view close) {
    json_ += open;
    while (true) {
      if (take_mark(close)) break;
      if (take(",")) {
        json_ += ", ";
      } else if (take(":")) {
        json_ += ": ";
      } else if (value()) {
        json_ += ' ';  // Two numbers without a comma must not become one.
      } else {
        return false;
      }
    }
    json_ += close;
    return true;
  }

  /// The escapes are JSON's, but for that of the quote.
  bool quoted_string() {
    json_ += '"';
    for (size_t i = 1; i < rest_.size(); ++i) {
      if (rest_[i] == rest_[0]) {
        rest_.remove_prefix(i + 1);
        json_ += '"';
        return true;
      }
      const bool is_escape = rest_[i] == '\\' && i + 1 < rest_.size();
      if (is_escape) ++i;
      if (is_escape ? rest_[i] != '\'' : rest_[i] == '"') json_ += '\\';
      json_ += rest_[i];
    }
    return false;
  }

  std::string_view rest_;
  const Notation& notation_;
  std::string json_;
  size_t depth_ = 0;
};

}  // namespace

std::optional<Json> read_call_arguments(std::string_view text, const Notation& notation) {
  ArgumentsTranslator translator(text, notation);
  return notation.is_json() ? translator.literal() : translator.arguments();
}

std::optional<Json> read_literal(std::string_view text) {
  return read_call_arguments(trimmed(text), kJsonNotation);
}

}  // namespace lacuna
