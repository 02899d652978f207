#include "engine/grammar/members.h"

#include <algorithm>

#include "engine/grammar/numbers.h"

namespace lacuna {
namespace {

bool may_be_scalar(const SchemaShape& shape, StringCompiler& strings) {
  Grammar& grammar = strings.speller().grammar();
  const auto values = listed_values(shape, grammar);
  if (!values) {
    return (shape.types & (kNullType | kBooleanType | kStringType)) != 0 ||
           compile_numbers(shape, grammar) != Expr::nothing;
  }
  return std::ranges::any_of(
      *values, [&](const Json* value) { return (shape.types & type_of(*value)) != 0; });
}

/// False only if surely no value fits. It looks into objects, for `levels` levels.
bool may_fit(const SchemaShape& shape, size_t levels, StringCompiler& strings) {
  if ((shape.types & kArrayType) != 0 || may_be_scalar(shape, strings)) return true;
  if ((shape.types & kObjectType) == 0) return false;
  if (levels == 0) return true;
  MemberRules members(shape, strings);
  return std::ranges::all_of(members.named(), [&](const MemberRules::Named& member) {
    return !member.is_required ||
           std::ranges::any_of(
               shapes_of(members.of_member(member.name), strings.speller().grammar()),
               [&](const SchemaShape& inner) { return may_fit(inner, levels - 1, strings); });
  });
}

}  // namespace

MemberRules::MemberRules(const SchemaShape& shape, StringCompiler& keys)
    : shape_(shape), keys_(keys), grammar_(keys.speller().grammar()) {
  std::map<std::string_view, size_t> places;
  const auto member = [&](std::string_view name) -> Named& {
    grammar_.spend(1 + name.size() / 64);
    const auto [place, is_new] = places.try_emplace(name, named_.size());
    if (is_new) named_.push_back({name, false});
    return named_[place->second];
  };
  for (const Schema* part : shape.parts) {
    for (const auto& [name, schema] : part->properties) {
      member(name);
      properties_[{part, name}] = schema;
    }
  }
  for (const Schema* part : shape.parts) {
    for (const std::string_view name : part->required) member(name).is_required = true;
  }
}

Expr MemberRules::allowed_keys() {
  if (allowed_keys_) return *allowed_keys_;
  Schemas rules;
  for (const Schema* part : shape_.parts) {
    if (part->property_names != nullptr) rules.push_back(part->property_names);
  }
  std::vector<Expr> options;
  for (const SchemaShape& key : shapes_of(rules, grammar_)) {
    check_one_of(key, keys_);
    options.push_back(keys_.texts(key));
  }
  return *(allowed_keys_ = grammar_.choice(options));
}

bool MemberRules::allows_key(std::string_view name) {
  return grammar_.matches(allowed_keys(), keys_.speller().usual_spelling(name));
}

Expr MemberRules::keys_matching(std::string_view pattern, const Schema& owner, Sense sense) {
  return keys_.matching(std::string(pattern), owner, "patternProperties", sense);
}

/// Where validators differ on whether a pattern matches, the value must suit them all.
Schemas MemberRules::of_member(std::string_view name) {
  const std::string spelling = keys_.speller().usual_spelling(name);
  Schemas schemas;
  for (const Schema* part : shape_.parts) {
    grammar_.spend(1);
    const auto own = properties_.find({part, name});
    bool is_covered = own != properties_.end();
    if (is_covered) schemas.push_back(own->second);
    for (const auto& [pattern, schema] : part->pattern_properties) {
      if (!grammar_.matches(keys_matching(pattern, *part, Sense::wide), spelling)) continue;
      schemas.push_back(schema);
      is_covered |= grammar_.matches(keys_matching(pattern, *part, Sense::narrow), spelling);
    }
    if (!is_covered && part->additional_properties != nullptr) {
      schemas.push_back(part->additional_properties);
    }
  }
  return schemas;
}

std::vector<MemberRules::Unnamed> MemberRules::unnamed(bool wants_only_listed) {
  wants_only_listed &= std::ranges::none_of(
      shape_.parts, [](const Schema* part) { return part->additional_properties != nullptr; });
  const auto has_patterns = [](const Schema* part) { return !part->pattern_properties.empty(); };
  const auto forbids_others = [&](const Schema* part) {
    const Schema* others = part->additional_properties;
    return !has_patterns(part) && others != nullptr && others->types == 0;
  };
  if (std::ranges::any_of(shape_.parts, forbids_others) ||
      (wants_only_listed && std::ranges::none_of(shape_.parts, has_patterns))) {
    return {};
  }
  std::vector<Expr> taken;
  taken.reserve(named_.size());
  for (const Named& member : named_) taken.push_back(keys_.speller().every_spelling(member.name));
  std::vector<Unnamed> groups{{grammar_.except(allowed_keys(), grammar_.choice(taken)), {}}};
  for (const Schema* part : shape_.parts) {
    // Each pattern splits each group. A null schema marks one that a pattern of this part matches.
    for (const auto& [pattern, schema] : part->pattern_properties) {
      const Expr matched = keys_matching(pattern, *part, Sense::narrow);
      const Expr maybe_matched = keys_matching(pattern, *part, Sense::wide);
      for (size_t i = groups.size(); i-- > 0;) {
        Unnamed inside{grammar_.both(groups[i].keys, matched), groups[i].schemas};
        grammar_.spend(4 + inside.schemas.size());
        inside.schemas.insert(inside.schemas.end(), {schema, nullptr});
        groups[i].keys = grammar_.except(groups[i].keys, maybe_matched);
        groups.push_back(std::move(inside));
      }
      std::erase_if(groups,
                    [this](const Unnamed& group) { return !grammar_.is_satisfiable(group.keys); });
    }
    for (Unnamed& group : groups) {
      const bool is_matched = std::erase(group.schemas, nullptr) != 0;
      if (!is_matched && part->additional_properties != nullptr) {
        group.schemas.push_back(part->additional_properties);
      }
    }
  }
  if (wants_only_listed) {
    std::erase_if(groups, [](const Unnamed& group) { return group.schemas.empty(); });
  }
  return groups;
}

void check_one_of(const SchemaShape& shape, StringCompiler& strings) {
  constexpr size_t kComparedLevels = 2;
  if (!strings.is_strict()) return;
  for (const auto& [owner, choice, taken] : shape.rivalries) {
    for (const Schema* rival : choice->options) {
      if (rival == taken) continue;
      for (const SchemaShape& merged : shapes_of({rival}, strings.speller().grammar(), shape)) {
        if (!may_fit(merged, kComparedLevels, strings)) continue;
        refuse_keyword(*owner, "oneOf", " if a value may fit two options, but it can do \"anyOf\"");
      }
    }
  }
}

}  // namespace lacuna
