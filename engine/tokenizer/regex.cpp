#include "engine/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr size_t kMaxPatternBytes = 16384;

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Hugging Face matches with Oniguruma, whose \s leaves out U+180E. PCRE2's takes it.
std::string translate(std::string_view pattern) {
  std::string result;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view unit = pattern.substr(i, pattern[i] == '\\' ? 2 : 1);
    i += unit.size() - 1;
    if (unit == "\\C") fail(ErrorKind::unsupported, "\\C in a pattern is not implemented");
    if (unit == "\\s" || unit == "\\S") {
      result += unit == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else {
      result += unit;
    }
  }
  return result;
}

template <class T>
auto own(T* resource, void (*release)(T*)) {
  if (resource == nullptr) throw std::bad_alloc();
  return std::unique_ptr<T, void (*)(T*)>(resource, release);
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    fail(ErrorKind::unsupported, "a pattern is over the limit of ", kMaxPatternBytes, " bytes");
  }
  const std::string source = translate(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_ = {pcre2_compile(units(source), source.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE,
                         &error, &offset, nullptr),
           pcre2_code_free};
  if (!code_) {
    fail(ErrorKind::unsupported, "the pattern ", quote(pattern), ": ", pcre_message(error));
  }
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets.
}

Regex Regex::literal(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (std::string_view("\\^$.|?*+()[]{}").find(byte) != std::string_view::npos) pattern += '\\';
    pattern += byte;
  }
  return Regex(pattern);
}

Regex Regex::read(const JsonField& field) {
  return field["Regex"].present() ? Regex(field["Regex"].string())
                                  : literal(field["String"].string());
}

std::vector<Regex::Match> Regex::find_all(std::string_view text) const {
  const auto data = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  // Real patterns step back over a run of spaces a few times; anything worse is cut short.
  const uint64_t step_limit = std::min<uint64_t>(100'000 + uint64_t{16} * text.size(), UINT32_MAX);
  pcre2_set_match_limit(context.get(), static_cast<uint32_t>(step_limit));

  std::vector<Match> matches;
  for (size_t start = 0; start < text.size();) {
    const auto match = [&](uint32_t options) {
      return pcre2_match(code_.get(), units(text), text.size(), start,
                         PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY | options, data.get(), context.get());
    };
    int status = match(0);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = match(PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) fail(ErrorKind::unsupported, "a tokenizer pattern: ", pcre_message(status));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
    if (bounds[0] < start || bounds[1] <= bounds[0]) break;
    matches.push_back({bounds[0], bounds[1]});
    start = bounds[1];
  }
  return matches;
}

std::string Regex::replace_all(std::string_view text, std::string_view replacement) const {
  std::string result;
  size_t done = 0;
  for (const Match match : find_all(text)) {
    result.append(text.substr(done, match.begin - done)).append(replacement);
    done = match.end;
    if (result.size() > 4096 + 8 * text.size()) {
      fail(ErrorKind::unsupported, "a Replace step makes the text more than 8 times as long");
    }
  }
  return result.append(text.substr(done));
}

}  // namespace lacuna
