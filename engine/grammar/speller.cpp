#include "engine/grammar/speller.h"

#include "formats/base/utf8.h"

namespace lacuna {
namespace {

// The digits of a character's number: hexadecimal ones, or UTF-8's continuation bytes.
constexpr unsigned kHexBits = 4;
constexpr unsigned kContinuationBits = 6;
constexpr std::string_view kHexDigits = "0123456789abcdef";

struct Utf8Form {
  CharSet::Range codes;
  Symbol lead;
  unsigned continuations;
};
constexpr Utf8Form kUtf8Forms[] = {
    {{0x80, 0x7FF}, 0xC0, 1}, {{0x800, 0xFFFF}, 0xE0, 2}, {{0x10000, kLastCharacter}, 0xF0, 3}};

}  // namespace

Expr Speller::any_of(const CharSet& characters) {
  std::u32string key;
  for (const auto& [first, last] : characters.ranges()) key += {first, last};
  grammar_.spend(1 + key.size() / 16);
  const auto [known, is_new] = known_.try_emplace(std::move(key));
  if (!is_new) return known->second;
  const CharSet scalars = characters & ~CharSet(0xD800, 0xDFFF);
  if (quote_ == kNoEscapes) return known->second = utf8(scalars);
  const CharSet special = CharSet(0, 0x1F) | CharSet::of(std::string{quote_, '\\'});
  const Expr plain = utf8(scalars & ~special);
  const Expr escapes = escaped(scalars);
  return known->second =
             grammar_.choice({plain, grammar_.sequence(grammar_.literal("\\"), escapes)});
}

Expr Speller::utf8(const CharSet& characters) {
  std::vector<Expr> options;
  for (const auto& [first, last] : characters.ranges()) {
    options.push_back(grammar_.range(first, std::min(last, char32_t{0x7F})));
  }
  for (const auto& [codes, lead, continuations] : kUtf8Forms) {
    if (!characters.has_any(codes.first, codes.last)) continue;
    const CharSet own = characters & CharSet(codes.first, codes.last);
    const unsigned shift = continuations * kContinuationBits;
    for (Symbol high = 0; high <= codes.last >> shift; ++high) {
      const Expr rest = digits(own, high << shift, continuations, kContinuationBits);
      options.push_back(grammar_.sequence(grammar_.range(lead + high, lead + high), rest));
    }
  }
  return grammar_.choice(options);
}

/// 0 for a character that has no short escape.
char Speller::escape_letter(char32_t code) const {
  if (code > 0x7F) return 0;
  const auto letter = static_cast<char>(code);
  if (letter == quote_ || letter == '\\' || letter == '/') return letter;
  const size_t index = std::string_view("\b\f\n\r\t").find(letter);
  return index == std::string_view::npos ? '\0' : "bfnrt"[index];
}

/// What follows the backslash. Printable ASCII has no \u form, which would only be a detour.
Expr Speller::escaped(const CharSet& characters) {
  std::vector<Expr> options;
  for (char32_t code = 0; code <= '\\'; ++code) {
    const char letter = escape_letter(code);
    if (letter != 0 && characters.has_any(code, code)) {
      options.push_back(grammar_.literal({&letter, 1}));
    }
  }
  const Expr single = digits(characters & ~CharSet(0x20, 0x7E), 0, 4, kHexBits);
  const Expr numbered = grammar_.choice({single, surrogate_pairs(characters)});
  options.push_back(grammar_.sequence(grammar_.literal("u"), numbered));
  return grammar_.choice(options);
}

/// Each first half has 1,024 characters, and most first halves have all of theirs, or none.
Expr Speller::surrogate_pairs(const CharSet& characters) {
  constexpr char32_t kBlock = 0x400;
  constexpr char32_t kSecondHalves = 0xDC00;
  if (!characters.has_any(0x10000, kLastCharacter)) return Expr::nothing;
  const auto pair = [this](const CharSet& firsts, const CharSet& seconds) {
    return grammar_.sequence(
        {digits(firsts, 0, 4, kHexBits), grammar_.literal("\\u"), digits(seconds, 0, 4, kHexBits)});
  };
  std::vector<Expr> options;
  std::vector<CharSet::Range> whole;
  for (char32_t half = 0xD800, base = 0x10000; half < kSecondHalves; ++half, base += kBlock) {
    if (characters.has_all(base, base + kBlock - 1)) {
      whole.push_back({half, half});
    } else if (characters.has_any(base, base + kBlock - 1)) {
      std::vector<CharSet::Range> seconds =
          (characters & CharSet(base, base + kBlock - 1)).ranges();
      for (auto& [first, last] : seconds) {
        first += kSecondHalves - base;
        last += kSecondHalves - base;
      }
      options.push_back(pair({half, half}, CharSet(std::move(seconds))));
    }
  }
  options.push_back(pair(CharSet(std::move(whole)), {kSecondHalves, kSecondHalves + kBlock - 1}));
  return grammar_.choice(options);
}

/// The last `count` digits of those numbers whose earlier digits are the ones of `base`.
Expr Speller::digits(const CharSet& numbers, char32_t base, unsigned count, unsigned bits) {
  const char32_t last = base + (1U << count * bits) - 1;
  if (!numbers.has_any(base, last)) return Expr::nothing;
  if (count == 0) return Expr::empty;
  grammar_.spend(1);
  if (numbers.has_all(base, last)) {
    const Expr any = bits == kContinuationBits
                         ? grammar_.range(0x80, 0xBF)
                         : grammar_.choice({grammar_.range('0', '9'), grammar_.range('a', 'f'),
                                            grammar_.range('A', 'F')});
    return grammar_.repeat(any, count, count);
  }
  std::vector<Expr> options;
  for (unsigned value = 0; value < 1U << bits; ++value) {
    const Expr rest = digits(numbers, base + (value << (count - 1) * bits), count - 1, bits);
    if (rest != Expr::nothing) options.push_back(grammar_.sequence(digit(value, bits), rest));
  }
  return grammar_.choice(options);
}

Expr Speller::digit(unsigned value, unsigned bits) {
  if (bits == kContinuationBits) return grammar_.range(0x80 + value, 0x80 + value);
  return grammar_.choice({grammar_.literal(kHexDigits.substr(value, 1)),
                          grammar_.literal({&"0123456789ABCDEF"[value], 1})});
}

Expr Speller::every_spelling(std::string_view text) {
  Expr rest = Expr::empty;
  while (!text.empty()) {
    const Utf8Character last = last_character(text);
    rest = grammar_.sequence(any_of({last.code, last.code}), rest);
    text.remove_suffix(last.size);
  }
  return rest;
}

std::string Speller::usual_spelling(std::string_view text) const {
  if (quote_ == kNoEscapes) return std::string(text);
  std::string spelling;
  for (const char byte : text) {
    const char32_t code = static_cast<uint8_t>(byte);
    if (const char letter = escape_letter(code); letter != 0 && letter != '/') {
      spelling += {'\\', letter};
    } else if (code < 0x20) {
      spelling += {'\\', 'u', '0', '0', kHexDigits[code >> 4], kHexDigits[code & 15]};
    } else {
      spelling += byte;
    }
  }
  return spelling;
}

}  // namespace lacuna
