#pragma once

#include <map>

#include "formats/base/json.h"

namespace lacuna {

/// Finds what a `$ref` names within one document: by a JSON pointer, an `$id` or an `$anchor`.
class SchemaReferences {
 public:
  explicit SchemaReferences(const Json& root);

  /// Null if the document does not have it.
  [[nodiscard]] const Json* find(const Json& referrer, std::string_view reference) const;

 private:
  void index(const Json& schema, const std::string* base);

  std::map<std::string, const Json*, std::less<>> named_;
  std::map<const Json*, const std::string*> bases_;
};

}  // namespace lacuna
