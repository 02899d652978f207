#include "engine/grammar/call_fitting.h"

#include <algorithm>
#include <set>

#include "engine/grammar/json_grammar.h"
#include "engine/grammar/numbers.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr size_t kMaxSpellings = 16;
constexpr std::string_view kWordJoiners = " _-";

bool is_lower(char byte) { return byte >= 'a' && byte <= 'z'; }
bool is_letter(char byte) { return is_lower(static_cast<char>(byte | 0x20)); }

/// In a unit such as mW, the case is the meaning.
bool is_unit(std::string_view text) {
  return text.size() <= 3 && !text.empty() && is_lower(text.front()) && text != lower_case(text);
}

bool is_respelling(std::string_view text, std::string_view wanted) {
  if (text.size() != wanted.size() || is_unit(text)) return false;
  const auto is_joiner = [](char byte) { return kWordJoiners.find(byte) != std::string::npos; };
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_recased = is_letter(text[at]) && (text[at] ^ 0x20) == wanted[at];
    // Unless it follows a letter, a hyphen may be a minus.
    const bool is_rejoined =
        at != 0 && is_letter(text[at - 1]) && is_joiner(text[at]) && is_joiner(wanted[at]);
    if (text[at] != wanted[at] && !is_recased && !is_rejoined) return false;
  }
  return true;
}

/// The keys and the values that a schema spells out. Free text is never respelled.
std::set<std::string_view> listed_strings(const SchemaDocument& document) {
  std::set<std::string_view> strings;
  for (const Schema& schema : document.schemas) {
    for (const auto& [key, property] : schema.properties) strings.insert(key);
    if (!schema.values) continue;
    for (const Json* value : *schema.values) {
      if (const auto* text = value->get<std::string>()) strings.insert(*text);
    }
  }
  return strings;
}

/// The same number without an exponent, or without a fraction of zeros.
std::string plainer(const std::string& numeral) {
  if (numeral.find_first_of("eE") != std::string::npos) return plain_numeral(Json::parse(numeral));
  const size_t last = numeral.find_last_not_of('0');
  return last != std::string::npos && numeral[last] == '.' ? numeral.substr(0, last) : numeral;
}

/// Writes a value as JSON in each of its spellings at once, and keeps those that the grammar lets
/// go on. So a later argument can decide the type of an earlier one.
class SpellingSearch {
 public:
  struct Spelling {
    Expr rest;
    std::string text;
  };
  /// The closest to what the model wrote comes first.
  using Spellings = std::vector<Spelling>;

  SpellingSearch(Grammar& grammar, const std::set<std::string_view>& listed)
      : grammar_(grammar), listed_(listed) {}

  Spellings object(const Spellings& before, const Json::Object& members, bool are_bare) {
    Spellings found = extend(before, "{");
    for (const auto& [key, member] : members) {
      const Spellings before_key = separated(found, '{');
      Spellings keyed = extend(before_key, Json(key).dump());
      // Else a forbidden value could pass under a key that the schema does not list.
      if (keyed.empty()) keyed = respelled(before_key, key);
      Spellings next = value(extend(keyed, ": "), member, are_bare);
      if (is_blank(member, are_bare)) add(next, found);
      found = std::move(next);
    }
    return extend(found, "}");
  }

 private:
  static bool is_blank(const Json& member, bool is_bare) {
    const auto* text = member.get<std::string>();
    return member.is_null() ||
           (text != nullptr &&
            (text->empty() || (is_bare && (*text == "None" || *text == "null"))));
  }

  static void add(Spellings& kept, const Spellings& more) {
    for (const Spelling& spelling : more) {
      if (kept.size() < kMaxSpellings &&
          std::ranges::count(kept, spelling.rest, &Spelling::rest) == 0) {
        kept.push_back(spelling);
      }
    }
  }

  Spellings extend(const Spellings& before, std::string_view text) {
    constexpr uint64_t kStepsPerByte = 1000;
    grammar_.allow(kStepsPerByte * text.size());
    Spellings found;
    for (const auto& [rest, start] : before) {
      const Expr next = grammar_.after(rest, text);
      if (next != Expr::nothing) add(found, {{next, concat(start, text)}});
    }
    return found;
  }

  Spellings separated(const Spellings& before, char open) {
    Spellings found;
    for (const Spelling& spelling : before) {
      add(found, extend({spelling}, spelling.text.back() == open ? "" : ", "));
    }
    return found;
  }

  /// As it is, and as the one listed string that it may stand for here.
  Spellings respelled(const Spellings& before, const std::string& text) {
    Spellings found = extend(before, Json(text).dump());
    Spellings others;
    for (const std::string_view listed : listed_) {
      if (listed == text || !is_respelling(text, listed)) continue;
      Spellings next = extend(before, Json(std::string(listed)).dump());
      if (next.empty()) continue;
      if (!others.empty()) return found;
      others = std::move(next);
    }
    add(found, others);
    return found;
  }

  Spellings scalar(const Spellings& before, const Json& given, bool is_bare) {
    const auto* text = given.get<std::string>();
    if (text == nullptr) {
      Spellings found = as_typed(before, given);
      add(found, extend(before, Json(given.dump()).dump()));
      return found;
    }
    const std::optional<Json> spelled = read_literal(*text);
    const bool spells_other = spelled && spelled->get<std::string>() == nullptr;
    const Spellings as_other = spells_other ? as_typed(before, *spelled) : Spellings();
    Spellings found = is_bare ? as_other : Spellings();
    add(found, respelled(before, *text));
    add(found, as_other);
    return found;
  }

  /// Without making a string of it.
  Spellings as_typed(const Spellings& before, const Json& given) {
    if (const auto* members = given.get<Json::Object>()) return object(before, *members, false);
    if (const auto* items = given.get<Json::Array>()) {
      Spellings found = extend(before, "[");
      for (const Json& item : *items) found = value(separated(found, '['), item, false);
      return extend(found, "]");
    }
    Spellings found = extend(before, given.dump());
    if (const auto* numeral = given.get<Json::Numeral>())
      add(found, extend(before, plainer(numeral->digits)));
    return found;
  }

  Spellings value(const Spellings& before, const Json& given, bool is_bare) {
    if (before.empty()) return {};
    if ((type_of(given) & (kArrayType | kObjectType | kNullType)) != 0) {
      return as_typed(before, given);
    }
    Spellings found = scalar(before, given, is_bare);
    if (found.empty()) found = extend(scalar(extend(before, "["), given, is_bare), "]");
    return found;
  }

  Grammar& grammar_;
  const std::set<std::string_view>& listed_;
};

}  // namespace

std::optional<CallJudge::Call> fit_call(std::span<const ToolSchema> tools, std::string_view name,
                                        const Json& arguments, bool are_bare) {
  auto tool = std::ranges::find(tools, name, &ToolSchema::name);
  const auto is_meant = [&](const ToolSchema& other) { return is_respelling(name, other.name); };
  if (tool == tools.end() && std::ranges::count_if(tools, is_meant) == 1) {
    tool = std::ranges::find_if(tools, is_meant);
  }
  const auto* members = arguments.get<Json::Object>();
  if (tool == tools.end() || members == nullptr) return std::nullopt;
  const Json parameters = Json::parse(tool->parameters);
  const SchemaDocument schema = read_schema(JsonField(parameters), tool->is_strict);
  const std::set<std::string_view> listed = listed_strings(schema);
  // A key in another case is first taken for a listed one, and only then for one of its own.
  for (const Leeway leeway : {Leeway::arguments, Leeway::all}) {
    Grammar grammar;
    const Expr start = compile_arguments(schema, kJsonNotation, Expr::nothing, grammar, leeway);
    const auto found = SpellingSearch(grammar, listed).object({{start, ""}}, *members, are_bare);
    if (!found.empty()) return {{tool->name, found.front().text}};
    if (tool->is_strict) break;
  }
  return std::nullopt;
}

}  // namespace lacuna
