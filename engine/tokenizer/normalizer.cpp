#include "engine/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>

#include "engine/tokenizer/steps.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

int unicode_form(std::string_view name) {
  if (name == "NFC") return UTF8PROC_COMPOSE;
  if (name == "NFD") return UTF8PROC_DECOMPOSE;
  if (name == "NFKC") return UTF8PROC_COMPOSE | UTF8PROC_COMPAT;
  if (name == "NFKD") return UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT;
  return 0;
}

/// utf8proc orders combining marks in quadratic time, so they are sorted here first.
std::string normalize_run(std::string_view text, int form) {
  const auto options = static_cast<utf8proc_option_t>(form | UTF8PROC_STABLE);
  constexpr utf8proc_ssize_t kLongestDecomposition = 18;
  std::vector<utf8proc_int32_t> codes;
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    text.remove_prefix(character.size);
    const size_t end = codes.size();
    codes.resize(end + kLongestDecomposition);
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code), &codes[end],
                                kLongestDecomposition, options, nullptr);
    codes.resize(end + std::clamp<utf8proc_ssize_t>(count, 0, kLongestDecomposition));
  }
  const auto rank = [](utf8proc_int32_t code) {
    return utf8proc_get_property(code)->combining_class;
  };
  for (auto first = codes.begin(); first != codes.end();) {
    const auto last = std::find_if(first, codes.end(), [&](auto code) { return rank(code) == 0; });
    std::ranges::stable_sort(first, last, {}, rank);
    first = last == codes.end() ? last : last + 1;
  }
  const utf8proc_ssize_t count = utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options);
  std::string result;
  for (utf8proc_ssize_t i = 0; i < count; ++i) append_utf8(result, static_cast<char32_t>(codes[i]));
  return result;
}

/// ASCII is already normal, and combines only with what follows it.
std::string normalize_unicode(std::string_view text, int form) {
  const auto is_ascii = [](char byte) { return (byte & 0x80) == 0; };
  std::string result;
  for (const auto* done = text.begin(); done != text.end();) {
    const auto* other = std::find_if_not(done, text.end(), is_ascii);
    const auto* run = other == done || other == text.end() ? other : other - 1;
    result.append(done, run);
    done = std::find_if(other, text.end(), is_ascii);
    result += normalize_run({run, done}, form);
  }
  return result;
}

}  // namespace

Normalizer::Normalizer(const JsonField& stage) {
  for (const JsonField& step : list_steps(stage, "normalizers")) {
    const std::string& type = step["type"].string();
    if (unicode_form(type) != 0) {
      steps_.push_back({.unicode_form = unicode_form(type)});
    } else if (type == "Prepend") {
      steps_.push_back({.text = step["prepend"].string()});
    } else if (type == "Replace") {
      steps_.push_back({.pattern = Regex::read(step["pattern"]), .text = step["content"].string()});
    } else {
      refuse_step(step);
    }
  }
}

std::string Normalizer::run(std::string_view text, bool is_start) const {
  std::string result(text);
  for (const Step& step : steps_) {
    if (step.unicode_form != 0) {
      result = normalize_unicode(result, step.unicode_form);
    } else if (step.pattern) {
      result = step.pattern->replace_all(result, step.text);
    } else if (is_start && !result.empty()) {
      result.insert(0, step.text);
    }
    if (result.size() > 4096 + 16 * text.size()) {
      fail(ErrorKind::unsupported, "the normalizer makes the text more than 16 times as long");
    }
  }
  return result;
}

MarkedText Normalizer::apply(const MarkedText& text) const {
  const std::string whole = apply(text.text());
  std::string_view rest = whole;
  MarkedText result;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = text.end_of_run(begin);
    const std::string_view source = std::string_view(text.text()).substr(begin, end - begin);
    const std::string_view part =
        end == text.size() ? rest : rest.substr(0, run(source, begin == 0).size());
    result.append(part, text.has_user_text(begin, 1));
    rest.remove_prefix(part.size());
  }
  return result;
}

}  // namespace lacuna
