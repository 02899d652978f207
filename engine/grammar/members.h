#pragma once

#include "engine/grammar/strings.h"

namespace lacuna {

/// Works out which members an object of some shape may have, and which schemas their values fit.
class MemberRules {
 public:
  struct Named {
    std::string_view name;
    bool is_required;
  };
  /// Members that the schema does not name, and that the same patterns match.
  struct Unnamed {
    Expr keys;
    Schemas schemas;
  };

  /// Keys are spelled by `keys`. The references must outlive this.
  MemberRules(const SchemaShape& shape, StringCompiler& keys);

  /// In the schema's order.
  [[nodiscard]] const std::vector<Named>& named() const { return named_; }
  bool allows_key(std::string_view name);
  Schemas of_member(std::string_view name);
  /// `wants_only_listed` leaves out those that the schema allows only by its silence.
  std::vector<Unnamed> unnamed(bool wants_only_listed);

 private:
  Expr allowed_keys();
  Expr keys_matching(std::string_view pattern, const Schema& owner, Sense sense);

  const SchemaShape& shape_;
  StringCompiler& keys_;
  Grammar& grammar_;
  std::vector<Named> named_;
  std::map<std::pair<const Schema*, std::string_view>, const Schema*> properties_;
  std::optional<Expr> allowed_keys_;
};

/// A `oneOf` is compiled as an `anyOf`, which is right only if no value fits two options. This
/// throws unless that is sure of the options that the shape took, or the schema is not strict.
void check_one_of(const SchemaShape& shape, StringCompiler& strings);

}  // namespace lacuna
