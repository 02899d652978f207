#include "engine/grammar/shape.h"

#include <algorithm>

namespace lacuna {
namespace {

struct PartialShape {
  SchemaShape shape;
  Schemas unread;
  std::vector<std::pair<const Schema*, const Schema::Choice*>> open_choices = {};
};

void follow_references(PartialShape& partial, Grammar& grammar) {
  SchemaShape& shape = partial.shape;
  while (!partial.unread.empty()) {
    const Schema* schema = partial.unread.back();
    partial.unread.pop_back();
    grammar.spend(1 + shape.seen.size() / 16);
    if (std::ranges::find(shape.seen, schema) != shape.seen.end()) continue;
    shape.seen.push_back(schema);
    shape.types &= schema->types;
    if (schema->has_own_rules) shape.parts.push_back(schema);
    partial.unread.insert(partial.unread.end(), schema->all_of.rbegin(), schema->all_of.rend());
    for (const Schema::Choice& choice : schema->choices) {
      partial.open_choices.emplace_back(schema, &choice);
    }
  }
}

}  // namespace

std::vector<SchemaShape> shapes_of(const Schemas& schemas, Grammar& grammar,
                                   const SchemaShape& start) {
  std::vector<SchemaShape> shapes;
  std::vector<PartialShape> waiting{{start, {schemas.rbegin(), schemas.rend()}}};
  while (!waiting.empty()) {
    PartialShape partial = std::move(waiting.back());
    waiting.pop_back();
    follow_references(partial, grammar);
    if (partial.shape.types == 0) continue;
    if (partial.open_choices.empty()) {
      shapes.push_back(std::move(partial.shape));
      continue;
    }
    const auto [owner, choice] = partial.open_choices.back();
    partial.open_choices.pop_back();
    for (const Schema* option : choice->options) {
      grammar.spend(4 + partial.shape.seen.size());
      PartialShape& branch = waiting.emplace_back(partial);
      branch.unread.push_back(option);
      if (choice->is_exclusive) branch.shape.rivalries.push_back({owner, choice, option});
    }
  }
  return shapes;
}

Schema::Counts SchemaShape::counts(Schema::Counts Schema::*member) const {
  Schema::Counts common;
  for (const Schema* part : parts) {
    common = {std::max(common.fewest, (part->*member).fewest),
              std::min(common.most, (part->*member).most)};
  }
  return common;
}

Schemas SchemaShape::of_item(size_t index) const {
  Schemas schemas;
  for (const Schema* part : parts) {
    const Schema* item =
        index < part->prefix_items.size() ? part->prefix_items[index] : part->items;
    if (item != nullptr) schemas.push_back(item);
  }
  return schemas;
}

}  // namespace lacuna
