#include "engine/grammar/json_grammar.h"

#include <algorithm>
#include <set>

#include "engine/grammar/members.h"
#include "engine/grammar/numbers.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr uint32_t kMaxIndent = 32;
/// An argument is often an id that the model copies, which must not lose its end.
constexpr Digits kArgumentDigits{40, 40};
/// Deeper than this, each level counts as a recursion. Many types that contain one another would
/// otherwise nest once for each type.
constexpr size_t kMaxPlainDepth = 32;

/// Where a value stands.
struct Nesting {
  uint32_t recursions = 0;
  bool is_item = false;
};

class ValueCompiler {
 public:
  ValueCompiler(const SchemaDocument& document, const Notation& notation, Expr raw_quote,
                Grammar& grammar, Leeway leeway)
      : root_(document.schemas.front()),
        is_strict_(document.is_strict),
        leeway_(leeway),
        notation_(notation),
        raw_quote_(raw_quote),
        grammar_(grammar),
        double_quoted_(grammar, '"', document.is_strict),
        single_quoted_(grammar, '\'', document.is_strict),
        raw_(grammar, Speller::kNoEscapes, document.is_strict),
        space_(grammar.optional(grammar.literal(" "))),
        gap_(compile_gap(grammar)) {}

  Expr root_value() { return checked(value({&root_}, {})); }

  Expr root_arguments() {
    std::vector<Expr> options;
    for (const SchemaShape& shape : checked_shapes({&root_})) {
      if ((shape.types & kObjectType) != 0) options.push_back(object(shape, {}, true));
    }
    const Expr objects = grammar_.choice(options);
    if (is_strict_ || objects != Expr::nothing) return checked(objects);
    return object({}, 0, true);  // One slip in a tool must not cost the whole request.
  }

 private:
  [[nodiscard]] Expr checked(Expr whole) const {
    if (whole != Expr::nothing) return whole;
    fail_at(root_.path, ErrorKind::invalid_argument, "no value can fit this schema",
            has_cut_recursion_ ? " within the limit on nesting" : "");
  }

  std::vector<SchemaShape> checked_shapes(const Schemas& schemas) {
    std::vector<SchemaShape> shapes = shapes_of(schemas, grammar_);
    for (SchemaShape& shape : shapes) {
      unsigned implied = 0;
      for (const Schema* part : shape.parts) implied |= part->implied_types;
      if (leeway_ != Leeway::all && shape.types == kAnyType && implied != 0) shape.types = implied;
      check_one_of(shape, raw_);
    }
    return shapes;
  }

  Expr value(const Schemas& schemas, Nesting nesting, unsigned types = kAnyType) {
    std::vector<Expr> options;
    for (const SchemaShape& shape : checked_shapes(schemas)) {
      if ((types & kStringType) != 0) options.push_back(strings(shape));
      options.insert(options.end(), {other_scalars(shape), containers(shape, nesting)});
    }
    return grammar_.choice(options);
  }

  Expr quoted(Expr inside, std::string_view mark) {
    return grammar_.sequence({grammar_.literal(mark), inside, grammar_.literal(mark)});
  }

  /// A text without escapes cannot hold what ends it.
  Expr lacking(Expr texts, std::string_view end) {
    return grammar_.pruned(grammar_.except(texts, grammar_.containing(grammar_.literal(end))));
  }

  Expr strings(const SchemaShape& shape) {
    if (!notation_.raw_quote.empty()) {
      const Expr inside = lacking(raw_.texts(shape), notation_.raw_quote);
      return grammar_.sequence({raw_quote_, inside, raw_quote_});
    }
    const Expr usual = quoted(double_quoted_.texts(shape), "\"");
    if (!notation_.is_python) return usual;
    return grammar_.choice({usual, quoted(single_quoted_.texts(shape), "'")});
  }

  Expr word(std::string_view json) {
    const Expr plain = grammar_.literal(json);
    if (notation_.is_json()) return plain;
    const char* python = json == "null" ? "None" : json == "true" ? "True" : "False";
    return grammar_.choice({plain, grammar_.literal(python)});
  }

  Expr other_scalars(const SchemaShape& shape) {
    const auto [known, is_new] = scalars_.try_emplace(shape.parts);
    if (!is_new) return known->second;
    std::vector<Expr> options;
    const Json words[] = {Json(), true, false};
    const auto listed = listed_values(shape, grammar_);
    const Digits digits = leeway_ == Leeway::answer ? Digits() : kArgumentDigits;
    if (!listed) options.push_back(compile_numbers(shape, grammar_, digits));
    for (const Json* scalar : listed.value_or(std::vector{&words[0], &words[1], &words[2]})) {
      const unsigned type = type_of(*scalar) & shape.types;
      if ((type & (kNullType | kBooleanType)) != 0) options.push_back(word(scalar->dump()));
      if ((type & kIntegerType) == 0 || !number_fits(*scalar, shape, grammar_)) continue;
      const std::string numeral = plain_numeral(*scalar);
      options.push_back(grammar_.literal(numeral));
      if ((type & kFractionType) != 0 && numeral.find('.') == std::string::npos) {
        options.push_back(grammar_.literal(numeral + ".0"));
      }
    }
    return known->second = grammar_.choice(options);
  }

  /// A recursion through an object and its array, as in a tree's list of children, counts once.
  Expr containers(const SchemaShape& shape, Nesting nesting) {
    if ((shape.types & (kArrayType | kObjectType)) == 0) return Expr::nothing;
    const bool is_again = open_.contains(shape.parts) || open_.size() >= kMaxPlainDepth;
    if (is_again && (nesting.is_item || (shape.types & kObjectType) != 0)) ++nesting.recursions;
    has_cut_recursion_ |= nesting.recursions > kMaxRecursion;
    if (nesting.recursions > kMaxRecursion) return Expr::nothing;
    const std::pair key(shape.parts, nesting.recursions);
    if (const auto known = containers_.find(key); known != containers_.end()) return known->second;
    const auto opened = open_.insert(shape.parts);
    std::vector<Expr> options;
    if ((shape.types & kArrayType) != 0) options.push_back(array(shape, nesting.recursions));
    if ((shape.types & kObjectType) != 0) options.push_back(object(shape, nesting.recursions));
    open_.erase(opened);
    return containers_[key] = grammar_.choice(options);
  }

  Expr enclosed(std::string_view open, Expr contents, bool may_be_empty, std::string_view close) {
    const Expr filled = grammar_.sequence({gap_, contents, gap_});
    return grammar_.sequence({grammar_.literal(open),
                              may_be_empty ? grammar_.optional(filled) : filled,
                              grammar_.literal(close)});
  }

  Expr comma() { return grammar_.sequence(grammar_.literal(","), gap_); }

  Expr array(const SchemaShape& shape, uint32_t recursions) {
    const auto [fewest, most] = shape.counts(&Schema::item_count);
    if (fewest > most) return Expr::nothing;
    if (most == 0) return grammar_.literal("[]");
    const auto item = [&](size_t index) { return value(shape.of_item(index), {recursions, true}); };
    uint32_t distinct = 1;  // The items after these are all alike.
    for (const Schema* part : shape.parts) {
      distinct = std::max(distinct, static_cast<uint32_t>(part->prefix_items.size()));
    }
    distinct = std::min(distinct, most);
    Expr rest = grammar_.repeat(grammar_.sequence(comma(), item(distinct)),
                                fewest - std::min(fewest, distinct),
                                most == kUnbounded ? most : most - distinct);
    for (uint32_t index = distinct - 1; index > 0; --index) {
      rest = grammar_.sequence({comma(), item(index), rest});
      if (index >= fewest) rest = grammar_.optional(rest);
    }
    return enclosed("[", grammar_.sequence(item(0), rest), fewest == 0, "]");
  }

  /// The keys without quotes that a model may make up, in any notation.
  Expr bare_keys() {
    const CharSet reserved = CharSet(0, 0x1F) | CharSet::of(R"("'(),:<=>[]{})");
    const Expr first = raw_.speller().any_of(~(reserved | CharSet::of(" ")));
    return grammar_.sequence(first, grammar_.repeat(raw_.speller().any_of(~reserved)));
  }

  /// Nothing for a key that could not be read back without quotes. That is an error if it matters.
  Expr named_bare_key(std::string_view name, bool is_required) {
    if (name == trimmed(name) && !name.starts_with(trimmed(notation_.close)) &&
        name.find(trimmed(notation_.after_key)) == std::string::npos) {
      return grammar_.literal(name);
    }
    if (!is_required && !is_strict_) return Expr::nothing;
    fail_at(root_.path, ErrorKind::unsupported,
            "this model's format of calls cannot have the name ", quote(name));
  }

  /// A mark of the notation, after any white space that stands for its own.
  Expr mark(std::string_view text) {
    return grammar_.sequence(gap_, grammar_.literal(trimmed(text)));
  }

  /// The line end on either side may be left out, unless the string has one there.
  Expr bare_strings(const Schemas& schemas, uint32_t recursions) {
    const Expr line_end = grammar_.literal("\n");
    const auto with_line_end = [&](Expr texts, Expr added, Expr own) {
      return grammar_.choice({added, grammar_.pruned(grammar_.except(texts, own))});
    };
    std::vector<Expr> options;
    for (const SchemaShape& shape : checked_shapes(schemas)) {
      Expr texts = lacking(raw_.texts(shape), trimmed(notation_.after_value));
      texts = with_line_end(texts, grammar_.sequence(texts, line_end),
                            grammar_.sequence(Expr::anything, line_end));
      options.push_back(with_line_end(texts, grammar_.sequence(line_end, texts),
                                      grammar_.starting_with(line_end)));
    }
    const Expr others = value(schemas, {recursions}, ~unsigned{kStringType});
    options.push_back(
        grammar_.sequence({grammar_.optional(line_end), others, grammar_.optional(line_end)}));
    return grammar_.choice(options);
  }

  Expr bare_member(Expr keys, const Schemas& schemas, uint32_t recursions) {
    const Expr values = notation_.has_bare_strings
                            ? bare_strings(schemas, recursions)
                            : grammar_.sequence(space_, value(schemas, {recursions}));
    return grammar_.sequence({mark(notation_.before_key), keys,
                              grammar_.literal(trimmed(notation_.after_key)), values,
                              grammar_.literal(trimmed(notation_.after_value))});
  }

  Expr quoted_member(Expr keys, const Schemas& schemas, uint32_t recursions) {
    // Python's other quote needs no second spelling, if the key has neither quotes nor escapes.
    Expr key = quoted(keys, "\"");
    if (notation_.is_python) {
      key = grammar_.choice({key, quoted(lacking(lacking(keys, "'"), "\\"), "'")});
    }
    return grammar_.sequence({key, grammar_.literal(":"), space_, value(schemas, {recursions})});
  }

  /// A schema that lists its properties allows others only by its silence. Its author has no use
  /// for them, and a weak model would never stop making them up. But an empty list is how people
  /// say "any object", unless it is that of a tool without arguments.
  [[nodiscard]] bool wants_only_listed(const SchemaShape& shape, bool is_arguments) const {
    return leeway_ != Leeway::all && std::ranges::any_of(shape.parts, [&](const Schema* part) {
             return !part->properties.empty() || !part->pattern_properties.empty() ||
                    (is_arguments && part->lists_properties);
           });
  }

  Expr object(const SchemaShape& shape, uint32_t recursions, bool is_arguments = false) {
    const bool is_bare = !notation_.is_json() && (is_arguments || !notation_.raw_quote.empty());
    StringCompiler& keys = is_bare ? raw_ : double_quoted_;
    MemberRules rules(shape, keys);
    const auto member = [&](Expr key, Schemas schemas) {
      if (leeway_ == Leeway::values) schemas.clear();
      return is_bare ? bare_member(key, schemas, recursions)
                     : quoted_member(key, schemas, recursions);
    };
    std::vector<Expr> unnamed;
    for (const auto& [texts, schemas] : rules.unnamed(wants_only_listed(shape, is_arguments))) {
      const Expr key = grammar_.pruned(is_bare ? grammar_.both(texts, bare_keys()) : texts);
      unnamed.push_back(member(key, schemas));
    }
    std::vector<Grammar::Member> named;
    for (const auto& [name, is_required] : rules.named()) {
      const Expr key = !rules.allows_key(name) ? Expr::nothing
                       : is_bare               ? named_bare_key(name, is_required)
                                 : grammar_.literal(keys.speller().usual_spelling(name));
      named.push_back({member(key, rules.of_member(name)), is_required});
    }
    const bool may_be_empty = std::ranges::none_of(named, &Grammar::Member::is_required);
    const Expr contents = grammar_.members(
        {.named = std::move(named),
         .other = grammar_.choice(unnamed),
         .separator = is_bare ? grammar_.literal(trimmed(notation_.separator)) : comma(),
         .keeps_order = leeway_ == Leeway::answer});
    if (!is_bare) return enclosed("{", contents, may_be_empty, "}");
    return grammar_.sequence({grammar_.literal(notation_.open),
                              may_be_empty ? grammar_.optional(contents) : contents,
                              mark(notation_.close)});
  }

  const Schema& root_;
  bool is_strict_;
  Leeway leeway_;
  const Notation& notation_;
  Expr raw_quote_;
  Grammar& grammar_;
  StringCompiler double_quoted_;
  StringCompiler single_quoted_;
  StringCompiler raw_;
  Expr space_;
  Expr gap_;  ///< The white space within brackets and after a comma.
  std::multiset<Schemas> open_;
  std::map<Schemas, Expr> scalars_;
  std::map<std::pair<Schemas, uint32_t>, Expr> containers_;
  bool has_cut_recursion_ = false;
};

}  // namespace

Expr compile_json(const SchemaDocument& schema, Grammar& grammar, Leeway leeway) {
  return ValueCompiler(schema, kJsonNotation, Expr::nothing, grammar, leeway).root_value();
}

Expr compile_arguments(const SchemaDocument& schema, const Notation& notation, Expr raw_quote,
                       Grammar& grammar, Leeway leeway) {
  return ValueCompiler(schema, notation, raw_quote, grammar, leeway).root_arguments();
}

Expr compile_gap(Grammar& grammar) {
  const Expr blank = grammar.choice({grammar.literal(" "), grammar.literal("\t")});
  const Expr new_line =
      grammar.sequence(grammar.literal("\n"), grammar.repeat(blank, 0, kMaxIndent));
  return grammar.choice({Expr::empty, grammar.literal(" "), new_line});
}

}  // namespace lacuna
