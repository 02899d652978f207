#include "engine/text/call_arguments.h"

#include "formats/base/ascii.h"
#include "formats/base/json.h"

namespace lacuna {
namespace {

constexpr std::pair<std::string_view, std::string_view> kPythonWords[] = {
    {"True", "true"}, {"False", "false"}, {"None", "null"}};

/// Each step says whether the text had all of its part.
class ArgumentsTranslator {
 public:
  ArgumentsTranslator(std::string_view text, const Notation& notation,
                      const IsNonString& is_non_string, std::string& json)
      : rest_(text), notation_(notation), is_non_string_(is_non_string), json_(json) {}

  bool translate() { return bare_members() && rest_.empty(); }

 private:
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
    if (!take(notation_.open)) return false;
    json_ += '{';
    for (bool is_first = true; !take(notation_.close); is_first = false) {
      if (!(is_first || take(notation_.separator)) || !take(notation_.before_key)) return false;
      if (!is_first) json_ += ", ";
      const auto key = take_through(notation_.after_key);
      if (!key || !write_string(key)) return false;
      json_ += ": ";
      if (!(notation_.has_bare_strings ? bare_value(*key) : value())) return false;
    }
    json_ += '}';
    return true;
  }

  bool bare_value(std::string_view key) {
    const auto text = take_through(notation_.after_value);
    if (!text || !is_non_string_(key, *text)) return write_string(text);
    return ArgumentsTranslator(*text, notation_, is_non_string_, json_).value();
  }

  bool value() {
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
    return !word.empty();
  }

  bool container(char open, std::string_view close) {
    json_ += open;
    while (true) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(kAsciiSpaces), rest_.size()));
      if (take(close)) break;
      if (take(",")) {
        json_ += ", ";
      } else if (take(":")) {
        json_ += ": ";
      } else if (!value()) {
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
  const IsNonString& is_non_string_;
  std::string& json_;
};

}  // namespace

std::optional<std::string> arguments_as_json(std::string_view text, const Notation& notation,
                                             const IsNonString& is_non_string) {
  std::string json;
  if (!ArgumentsTranslator(text, notation, is_non_string, json).translate()) return std::nullopt;
  return json;
}

}  // namespace lacuna
