#pragma once

#include "engine/grammar/schema.h"

namespace lacuna {

using Schemas = std::vector<const Schema*>;

/// One way to fit some schemas at once: each reference is followed, and each choice is made.
struct SchemaShape {
  /// A `oneOf`, whose other options must not fit.
  struct Rivalry {
    const Schema* owner;
    const Schema::Choice* choice;
    const Schema* taken;
  };

  Schemas parts;  ///< Those with rules of their own, which all apply.
  unsigned types = kAnyType;
  Schemas seen;
  std::vector<Rivalry> rivalries;

  [[nodiscard]] Schema::Counts counts(Schema::Counts Schema::*member) const;
  [[nodiscard]] Schemas of_item(size_t index) const;
};

/// Every way to fit both `start` and the schemas. The work is charged to the grammar.
std::vector<SchemaShape> shapes_of(const Schemas& schemas, Grammar& grammar,
                                   const SchemaShape& start = {});

}  // namespace lacuna
