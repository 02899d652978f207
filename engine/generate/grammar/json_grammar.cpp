#include "engine/generate/grammar/json_grammar.h"

#include <algorithm>
#include <set>

#include "engine/generate/grammar/members.h"
#include "engine/generate/grammar/numbers.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr uint32_t kMaxIndent = 32;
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
                Grammar& grammar)
      : root_(document.schemas.front()),
        notation_(notation),
        raw_quote_(raw_quote),
        grammar_(grammar),
        double_quoted_(grammar, '"', document.is_strict),
        single_quoted_(grammar, '\'', document.is_strict),
        raw_(grammar, Speller::kNoEscapes, document.is_strict),
        space_(grammar.optional(grammar.literal(" "))) {
    const Expr blank = grammar.choice({grammar.literal(" "), grammar.literal("\t")});
    const Expr new_line =
        grammar.sequence(grammar.literal("\n"), grammar.repeat(blank, 0, kMaxIndent));
    gap_ = grammar.choice({space_, new_line});
  }

  Expr root_value() { return checked(value({&root_}, {})); }

  ArgumentsGrammar root_arguments() {
    std::vector<Expr> options;
    for (const SchemaShape& shape : checked_shapes({&root_})) {
      if ((shape.types & kObjectType) != 0) options.push_back(object(shape, {}, true));
    }
    arguments_.text = checked(grammar_.choice(options));
    return std::move(arguments_);
  }

 private:
  [[nodiscard]] Expr checked(Expr whole) const {
    if (whole != Expr::nothing) return whole;
    fail(ErrorKind::invalid_argument, root_.path, ": no value can fit this schema",
         has_cut_recursion_ ? " within the limit on nesting" : "");
  }

  std::vector<SchemaShape> checked_shapes(const Schemas& schemas) {
    std::vector<SchemaShape> shapes = shapes_of(schemas, grammar_);
    for (const SchemaShape& shape : shapes) check_one_of(shape, raw_);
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
    if (!listed) options.push_back(compile_numbers(shape, grammar_));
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
    if (!name.starts_with(notation_.close) && name.find(notation_.after_key) == std::string::npos) {
      return grammar_.literal(name);
    }
    if (!is_required && !raw_.is_strict()) return Expr::nothing;
    fail(ErrorKind::unsupported, root_.path, ": this model's format of calls cannot have the name ",
         quote(name));
  }

  /// `non_strings` gets what is no string, if the notation cannot tell that from the text alone.
  Expr bare_member(Expr keys, const Schemas& schemas, uint32_t recursions, Expr& non_strings) {
    Expr values = Expr::nothing;
    if (notation_.has_bare_strings) {
      values = value(schemas, {recursions}, ~unsigned{kStringType});
      non_strings = grammar_.choice({non_strings, values});
      for (const SchemaShape& shape : shapes_of(schemas, grammar_)) {
        values = grammar_.choice({values, lacking(raw_.texts(shape), notation_.after_value)});
      }
    } else {
      values = value(schemas, {recursions});
    }
    return grammar_.sequence({grammar_.literal(notation_.before_key), keys,
                              grammar_.literal(notation_.after_key), values,
                              grammar_.literal(notation_.after_value)});
  }

  Expr quoted_member(Expr keys, const Schemas& schemas, uint32_t recursions) {
    // Python's other quote needs no second spelling, if the key has neither quotes nor escapes.
    Expr key = quoted(keys, "\"");
    if (notation_.is_python) {
      key = grammar_.choice({key, quoted(lacking(lacking(keys, "'"), "\\"), "'")});
    }
    return grammar_.sequence({key, grammar_.literal(":"), space_, value(schemas, {recursions})});
  }

  Expr object(const SchemaShape& shape, uint32_t recursions, bool is_arguments = false) {
    const bool is_bare = !notation_.is_json() && (is_arguments || !notation_.raw_quote.empty());
    StringCompiler& keys = is_bare ? raw_ : double_quoted_;
    MemberRules rules(shape, keys);
    const auto member = [&](Expr key, const Schemas& schemas, Expr& non_strings) {
      return is_bare ? bare_member(key, schemas, recursions, non_strings)
                     : quoted_member(key, schemas, recursions);
    };
    const Expr separator = is_bare ? grammar_.literal(notation_.separator) : comma();

    std::vector<Expr> unnamed;
    for (const auto& [texts, schemas] : rules.unnamed()) {
      const Expr key = grammar_.pruned(is_bare ? grammar_.both(texts, bare_keys()) : texts);
      unnamed.push_back(member(key, schemas, arguments_.unnamed_non_strings));
    }
    const Expr other = grammar_.choice(unnamed);
    // From the last member backward: what may follow it, and with what the object may begin.
    Expr rest = grammar_.repeat(grammar_.sequence(separator, other));
    std::vector<Expr> beginnings{grammar_.sequence(other, rest)};
    bool may_be_empty = true;
    std::vector<MemberRules::Named> named = rules.named();
    if (!notation_.raw_quote.empty()) std::ranges::sort(named, sorts_before);
    for (size_t index = named.size(); index-- > 0;) {
      const auto [name, is_required] = named[index];
      const Expr key = !rules.allows_key(name) ? Expr::nothing
                       : is_bare               ? named_bare_key(name, is_required)
                                 : grammar_.literal(keys.speller().usual_spelling(name));
      Expr unused = Expr::nothing;
      const Expr own = member(key, rules.of_member(name),
                              is_arguments ? arguments_.non_strings[std::string(name)] : unused);
      if (is_required) beginnings.clear();
      may_be_empty &= !is_required;
      beginnings.push_back(grammar_.sequence(own, rest));
      const Expr later = grammar_.sequence(separator, own);
      rest = grammar_.sequence(is_required ? later : grammar_.optional(later), rest);
    }
    const Expr contents = grammar_.choice(beginnings);
    if (!is_bare) return enclosed("{", contents, may_be_empty, "}");
    return grammar_.sequence({grammar_.literal(notation_.open),
                              may_be_empty ? grammar_.optional(contents) : contents,
                              grammar_.literal(notation_.close)});
  }

  /// As Jinja's `dictsort`, from which the model has learned its order.
  static bool sorts_before(const MemberRules::Named& left, const MemberRules::Named& right) {
    return std::pair(lower_case(left.name), left.name) <
           std::pair(lower_case(right.name), right.name);
  }

  const Schema& root_;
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
  ArgumentsGrammar arguments_{Expr::nothing};
};

}  // namespace

Expr compile_json(const SchemaDocument& schema, Grammar& grammar) {
  return ValueCompiler(schema, kJsonNotation, Expr::nothing, grammar).root_value();
}

ArgumentsGrammar compile_arguments(const SchemaDocument& schema, const Notation& notation,
                                   Expr raw_quote, Grammar& grammar) {
  return ValueCompiler(schema, notation, raw_quote, grammar).root_arguments();
}

}  // namespace lacuna
