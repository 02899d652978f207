#pragma once

#include <deque>

#include "engine/grammar/grammar.h"
#include "formats/base/json_field.h"

namespace lacuna {

/// The bits of a set of JSON's types. A *fraction* is a number that is written as no integer.
enum JsonType : unsigned {
  kNullType = 1,
  kBooleanType = 2,
  kIntegerType = 4,
  kFractionType = 8,
  kStringType = 16,
  kArrayType = 32,
  kObjectType = 64,
  kAnyType = 127
};

/// Both bits for a number.
unsigned type_of(const Json& value);

struct NumberBound {
  const Json* value;
  bool is_upper;
  bool is_exclusive;
};

/// One checked object of a JSON schema. It points into the document.
struct Schema {
  struct Choice {
    std::vector<const Schema*> options;
    bool is_exclusive;  ///< oneOf
  };
  struct Counts {
    uint32_t fewest = 0;
    uint32_t most = kUnbounded;
  };
  using Members = std::vector<std::pair<std::string_view, const Schema*>>;

  std::string path;
  std::vector<const Schema*> all_of = {};  ///< With the target of `$ref`.
  std::vector<Choice> choices = {};        ///< With `enum` and `const`.

  bool has_own_rules = false;  ///< Any of those below.
  unsigned types = kAnyType;
  unsigned implied_types = 0;  ///< Those that its other keywords are about.
  std::optional<std::vector<const Json*>> values = std::nullopt;  ///< No arrays or objects.
  std::vector<NumberBound> bounds = {};
  uint32_t multiple_of = 0;
  Counts length = {};
  const std::string* pattern = nullptr;
  const std::string* format = nullptr;
  Counts item_count = {};
  std::vector<const Schema*> prefix_items = {};
  const Schema* items = nullptr;
  bool lists_properties = false;  ///< Even if the list is empty.
  Members properties = {};
  Members pattern_properties = {};
  std::vector<std::string_view> required = {};
  const Schema* additional_properties = nullptr;
  const Schema* property_names = nullptr;
};

/// The parts of a JSON schema that can be reached from its root.
struct SchemaDocument {
  static constexpr size_t kMaxBytes = size_t{256} << 10;
  static constexpr size_t kMaxSchemas = 10'000;

  std::deque<Schema> schemas;  ///< The root is the first.
  bool is_strict;  ///< Otherwise, what is malformed or cannot be enforced is passed over.
};

/// The JSON must outlive the result. Errors name the keyword by its path.
SchemaDocument read_schema(const JsonField& root, bool is_strict);

/// Throws the error for a keyword that constrains, and that Lacuna does not enforce.
[[noreturn]] void refuse_keyword(const Schema& schema, std::string_view keyword,
                                 std::string_view when = "");

}  // namespace lacuna
