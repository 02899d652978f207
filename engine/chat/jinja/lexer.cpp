#include "engine/chat/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "engine/chat/jinja/value.h"
#include "formats/base/utf8.h"

namespace lacuna::jinja {
namespace {

using Kind = Lexeme::Kind;
constexpr size_t kNone = std::string::npos;
constexpr std::string_view kSpaces = " \t\n\v\f";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Jinja reads every kind of line end as \n, and drops the last one.
std::string unify_line_ends(std::string_view source) {
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Lexeme> run() && {
    while (!rest_.empty()) {
      read_text();
      if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    add(Kind::end, "the end of the template");
    return std::move(lexemes_);
  }

 private:
  void add(Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<size_t>(std::ranges::count(taken, '\n'));
    return taken;
  }

  bool accept(std::string_view text) {
    return rest_.starts_with(text) && !take(text.size()).empty();
  }

  [[noreturn]] void complain(std::string_view problem) const {
    reject("line ", line_, ": ", problem);
  }

  void read_text() {
    const auto offset = static_cast<size_t>(rest_.data() - source_.data());
    const bool starts_line = offset == 0 || source_[offset - 1] == '\n';
    size_t tag = rest_.find('{');
    while (tag != kNone && rest_.substr(tag + 1, 1).find_first_of("{%#") == kNone) {
      tag = rest_.find('{', tag + 1);
    }
    std::string_view text = take(tag);
    const std::string_view control = rest_.substr(std::min<size_t>(rest_.size(), 2), 1);
    if (control == "-") {
      text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
    } else if (!rest_.empty() && !rest_.starts_with("{{") && control != "+") {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && text.find_first_not_of(kSpaces, last_line) == kNone) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) add(Kind::text, text);
  }

  bool accept_closing(std::string_view closing) {
    if (accept(concat('-', closing))) {
      take(rest_.find_first_not_of(kSpaces));
      return true;
    }
    if (closing != "}}" && accept(concat('+', closing))) return true;
    if (!accept(closing)) return false;
    if (closing != "}}") accept("\n");
    return true;
  }

  void skip_comment() {
    take(2);
    while (!accept_closing("#}")) {
      if (take(1).empty()) complain("a comment is not closed");
    }
  }

  void read_tag() {
    const std::string_view closing = rest_.starts_with("{{") ? "}}" : "%}";
    add(Kind::symbol, take(2));
    if (!accept("-")) accept("+");
    for (int open_braces = 0;;) {
      take(rest_.find_first_not_of(kSpaces));
      if (open_braces <= 0 && accept_closing(closing)) return add(Kind::symbol, closing);
      if (rest_.empty()) complain(concat("expected ", closing));
      if (rest_.front() == '{') ++open_braces;
      if (rest_.front() == '}') --open_braces;
      read_word();
    }
  }

  void read_word() {
    const char first = rest_.front();
    if (first == '"' || first == '\'') return read_string();
    if (kDigits.find(first) != kNone) {
      size_t end = std::min(rest_.find_first_not_of(kDigits), rest_.size());
      if (rest_.substr(end, 1) == "." && rest_.substr(end + 1, 1).find_first_of(kDigits) == 0) {
        end = rest_.find_first_not_of(kDigits, end + 1);
      }
      return add(Kind::number, take(end));
    }
    if (kNameCharacters.find(first) != kNone) {
      return add(Kind::name, take(rest_.find_first_not_of(kNameCharacters)));
    }
    for (const char* symbol : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (accept(symbol)) return add(Kind::symbol, symbol);
    }
    add(Kind::symbol, take(first_character(rest_).size));
  }

  void read_string() {
    const std::string_view mark = take(1);
    std::string text;
    while (!accept(mark)) {
      if (rest_.empty()) complain("a string is not closed");
      if (accept("\\")) {
        read_escape(text);
      } else {
        text += take(1);
      }
    }
    add(Kind::string, text);
  }

  void read_escape(std::string& text) {
    if (rest_.empty() || accept("\n")) return;
    const size_t simple = std::string_view("nrtbfva\\'\"").find(rest_.front());
    const size_t hexadecimal = std::string_view("xuU").find(rest_.front());
    if (simple != kNone) {
      text += "\n\r\t\b\f\v\a\\'\""[simple];
      take(1);
    } else if (hexadecimal != kNone) {
      take(1);
      const std::string_view digits = take(size_t{2} << hexadecimal);
      const char* end = digits.data() + digits.size();
      uint32_t code = 0;
      if (std::from_chars(digits.data(), end, code, 16).ptr != end || code > 0x10FFFF ||
          (code >= 0xD800 && code < 0xE000)) {
        complain("a string has a bad escape");
      }
      append_utf8(text, code);
    } else {
      text += '\\';
    }
  }

  std::string_view source_;
  std::string_view rest_;
  size_t line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> split_template(std::string_view source) {
  const std::string unified = unify_line_ends(repair_utf8(source));
  return Lexer(unified).run();
}

}  // namespace lacuna::jinja
