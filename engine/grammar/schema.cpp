#include "engine/grammar/schema.h"

#include <algorithm>
#include <cmath>

#include "engine/grammar/schema_references.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

/// A multiple takes a state for each remainder.
constexpr uint32_t kMaxDivisor = 100;

constexpr std::pair<std::string_view, unsigned> kTypeNames[] = {
    {"null", kNullType},       {"boolean", kBooleanType},
    {"integer", kIntegerType}, {"number", kIntegerType | kFractionType},
    {"string", kStringType},   {"array", kArrayType},
    {"object", kObjectType}};

/// What people write for those, outside a strict schema.
constexpr std::pair<std::string_view, std::string_view> kTypeAliases[] = {
    {"none", "null"},    {"bool", "boolean"},  {"int", "integer"}, {"long", "integer"},
    {"float", "number"}, {"double", "number"}, {"str", "string"},  {"list", "array"},
    {"tuple", "array"},  {"dict", "object"}};

/// Each with the value, if any, with which it asks for nothing.
using KeywordRow = std::pair<std::string_view, std::string_view>;
constexpr KeywordRow kUnenforcedKeywords[] = {{"uniqueItems", "false"},
                                              {"contains", ""},
                                              {"minProperties", "0"},
                                              {"maxProperties", ""},
                                              {"dependentRequired", "{}"},
                                              {"dependentSchemas", "{}"},
                                              {"dependencies", "{}"},
                                              {"unevaluatedItems", "true"},
                                              {"unevaluatedProperties", "true"},
                                              {"$dynamicRef", ""},
                                              {"$recursiveRef", ""}};

/// The known keywords that give a schema no rule of its own, beside those above and those with $.
constexpr std::string_view kRulelessKeywords =
    " title description default examples deprecated readOnly writeOnly nullable definitions"
    " contentEncoding contentMediaType contentSchema additionalItems minContains maxContains"
    " not if then else ";

/// Unknown keywords mean nothing. But a root that has only such is a wrapper, or a mere sketch.
void refuse_foreign_root(const JsonField& json, const Schema& root) {
  if (root.has_own_rules || !root.all_of.empty() || !root.choices.empty()) return;
  if (!json.is<Json::Object>()) return;
  for (const auto& [key, value] : json.object()) {
    const bool is_known = key.starts_with('$') ||
                          kRulelessKeywords.find(concat(' ', key, ' ')) != std::string::npos ||
                          std::ranges::count(kUnenforcedKeywords, key, &KeywordRow::first) != 0;
    if (is_known) continue;
    fail_at(
        root.path, ErrorKind::malformed, quote(key),
        R"( is no keyword, and this would allow any value; expected the schema itself, such as )"
        R"({"type": "object", "properties": {"name": {"type": "string"}}})");
  }
}

unsigned read_types(const JsonField& field, bool is_strict) {
  unsigned types = 0;
  for (const JsonField& name : field.one_or_more(std::size(kTypeNames))) {
    std::string word = is_strict ? name.string() : lower_case(name.string());
    for (const auto& [alias, usual] : kTypeAliases) {
      if (!is_strict && word == alias) word = usual;
    }
    const auto* row =
        std::ranges::find(kTypeNames, word, &std::pair<std::string_view, unsigned>::first);
    if (row == std::end(kTypeNames)) {
      name.reject("null, boolean, integer, number, string, array or object");
    }
    types |= row->second;
  }
  return types;
}

class SchemaReader {
 public:
  SchemaReader(const JsonField& root, bool is_strict)
      : root_path_(root.path()), references_(root.value()), document_{{}, is_strict} {
    schema_at(root.value(), root.path());
    // A list, since references can chain further than the stack reaches.
    while (!unread_.empty()) {
      const auto [json, schema] = unread_.front();
      unread_.pop_front();
      read(JsonField(*json, schema->path), *schema);
    }
  }

  SchemaDocument take() { return std::move(document_); }

 private:
  Schema& add(std::string path) {
    if (document_.schemas.size() == SchemaDocument::kMaxSchemas) {
      fail_at(root_path_, ErrorKind::unsupported, "it has more than the limit of ",
              SchemaDocument::kMaxSchemas, " subschemas");
    }
    return document_.schemas.emplace_back(Schema{std::move(path)});
  }

  const Schema* schema_at(const Json& json, std::string path) {
    Schema*& known = known_[&json];
    if (known == nullptr) unread_.emplace_back(&json, known = &add(std::move(path)));
    return known;
  }

  const Schema* subschema(const JsonField& field) { return schema_at(field.value(), field.path()); }

  std::vector<const Schema*> subschemas(const JsonField& list) {
    std::vector<const Schema*> schemas;
    for (const JsonField& item : list.items(SchemaDocument::kMaxSchemas)) {
      schemas.push_back(schema_at(item.value(), item.path()));
    }
    return schemas;
  }

  Schema::Members named_subschemas(const JsonField& field) {
    constexpr size_t kShownNameBytes = 60;
    Schema::Members members;
    for (const auto& [name, json] : field.object()) {
      const std::string path = concat(field.path(), '.', name.substr(0, kShownNameBytes));
      members.emplace_back(name, schema_at(json, path));
    }
    return members;
  }

  void cannot_enforce(const Schema& schema, std::string_view keyword,
                      std::string_view when = "") const {
    if (document_.is_strict) refuse_keyword(schema, keyword, when);
  }

  /// Outside a strict schema, a malformed keyword counts as absent.
  void tolerate(const std::function<void()>& read_keyword) const {
    try {
      read_keyword();
    } catch (const Error& error) {
      if (document_.is_strict || error.kind() != ErrorKind::malformed) throw;
    }
  }

  void read(const JsonField& json, Schema& schema) {
    if (json.is<bool>()) {
      if (!json.boolean(true)) restrict(schema, 0);
    } else if (json.is<std::string>() && !document_.is_strict) {
      tolerate([&] { restrict(schema, read_types(json, false)); });
    } else if (!json.is<Json::Object>()) {
      tolerate([&] { json.reject("a schema, which is an object"); });
    } else if (json["nullable"].is<bool>() && json["nullable"].boolean(false)) {
      // OpenAPI 3.0's keyword, which transformers writes for an Optional.
      Schema& rest = add(schema.path);
      Schema& null = add(schema.path);
      restrict(null, kNullType);
      schema.choices.push_back({{&null, &rest}, false});
      read_keywords(json, rest);
    } else {
      read_keywords(json, schema);
    }
  }

  /// Calls its second argument on a keyword of the schema's own, if that is present.
  using Keywords =
      std::function<void(std::string_view, const std::function<void(const JsonField&)>&)>;

  void read_keywords(const JsonField& json, Schema& schema) {
    for (const auto& [keyword, harmless] : kUnenforcedKeywords) {
      const JsonField field = json[keyword];
      if (field.present() && field.value().dump() != harmless) cannot_enforce(schema, keyword);
    }
    if (json["if"].present() && json["then"].or_else(json["else"]).present()) {
      cannot_enforce(schema, "if");
    }
    const auto about_types = [&](unsigned types) -> Keywords {
      return [&, types](std::string_view keyword, const auto& use) {
        if (!json[keyword].present()) return;
        tolerate([&] {
          use(json[keyword]);
          schema.has_own_rules = true;
          schema.implied_types |= types;
        });
      };
    };
    about_types(0)("type", [&](const JsonField& field) {
      schema.types = read_types(field, document_.is_strict);
    });
    read_combinations(json, schema);
    read_number_rules(json, about_types(kIntegerType | kFractionType), schema);
    read_string_rules(about_types(kStringType), schema);
    read_array_rules(json, about_types(kArrayType), schema);
    read_object_rules(about_types(kObjectType), schema);
  }

  static void restrict(Schema& schema, unsigned types) {
    schema.has_own_rules = true;
    schema.types &= types;
  }

  void read_combinations(const JsonField& json, Schema& schema) {
    const auto with = [&](std::string_view keyword, const auto& use) {
      if (json[keyword].present()) tolerate([&] { use(json[keyword]); });
    };
    with("$ref", [&](const JsonField& reference) {
      const Json* target = references_.find(json.value(), reference.string());
      if (target == nullptr) reference.reject("a part of this same schema");
      const std::string path = concat(root_path_, '[', quote(reference.string()), ']');
      schema.all_of.push_back(schema_at(*target, path));
    });
    with("allOf", [&](const JsonField& list) {
      for (const Schema* part : subschemas(list)) schema.all_of.push_back(part);
    });
    with("anyOf", [&](const JsonField& list) {
      schema.choices.push_back({subschemas(list), false});
    });
    with("oneOf", [&](const JsonField& list) {
      schema.choices.push_back({subschemas(list), true});
    });
    with("enum", [&](const JsonField& list) { read_enum(list.array(), schema); });
    if (json["const"].stated()) allow_only({&json["const"].value(), 1}, schema);
    with("not", [&](const JsonField& field) {
      const std::string excluded = field.value().dump();
      if (excluded == "{}" || excluded == "true") {
        restrict(schema, 0);
      } else if (excluded != "false") {
        cannot_enforce(schema, "not");
      }
    });
  }

  /// Outside a strict schema, values of another type outrank it, unless they were meant for items.
  void read_enum(const Json::Array& values, Schema& schema) {
    const auto has_the_type = [&](const Json& value) {
      return (type_of(value) & schema.types) != 0;
    };
    if (!document_.is_strict && std::ranges::none_of(values, has_the_type)) {
      if (values.empty() || (schema.types & (kArrayType | kObjectType)) != 0) return;
      schema.types = kAnyType;
    }
    allow_only(values, schema);
  }

  /// An array or an object becomes a schema that only it fits.
  void allow_only(std::span<const Json> values, Schema& schema) {
    Schema& scalars = add(schema.path);
    restrict(scalars, ~unsigned{kArrayType | kObjectType});
    std::vector<const Json*> listed;
    Schema::Choice choice{{&scalars}, false};
    for (const Json& value : values) {
      if (const auto* items = value.get<Json::Array>()) {
        choice.options.push_back(exactly(*items, schema.path));
      } else if (const auto* members = value.get<Json::Object>()) {
        choice.options.push_back(exactly(*members, schema.path));
      } else {
        if (value.get<double>() != nullptr) std::ignore = JsonField(value, schema.path).number();
        listed.push_back(&value);
      }
    }
    scalars.values = std::move(listed);
    schema.choices.push_back(std::move(choice));
  }

  const Schema* one_of_values(std::span<const Json> values, const std::string& path) {
    Schema& schema = add(path);
    allow_only(values, schema);
    return &schema;
  }

  const Schema* exactly(const Json::Array& items, const std::string& path) {
    Schema& schema = add(path);
    restrict(schema, kArrayType);
    for (const Json& item : items) schema.prefix_items.push_back(one_of_values({&item, 1}, path));
    schema.item_count.fewest = schema.item_count.most = static_cast<uint32_t>(items.size());
    return &schema;
  }

  const Schema* exactly(const Json::Object& members, const std::string& path) {
    Schema& schema = add(path);
    restrict(schema, kObjectType);
    for (const auto& [key, member] : members) {
      schema.properties.emplace_back(key, one_of_values({&member, 1}, path));
      schema.required.emplace_back(key);
    }
    schema.additional_properties = one_of_values({}, path);
    return &schema;
  }

  void read_number_rules(const JsonField& json, const Keywords& own, Schema& schema) const {
    for (const bool is_upper : {false, true}) {
      const char* exclusive = is_upper ? "exclusiveMaximum" : "exclusiveMinimum";
      const auto add_bound = [&](const JsonField& field, bool is_exclusive) {
        std::ignore = field.number();
        schema.bounds.push_back({&field.value(), is_upper, is_exclusive});
      };
      // In draft 4 and OpenAPI 3.0, the exclusive one is a flag on the other.
      const bool is_flag = json[exclusive].is<bool>();
      own(is_upper ? "maximum" : "minimum", [&](const JsonField& field) {
        add_bound(field, is_flag && json[exclusive].boolean(false));
      });
      if (!is_flag) own(exclusive, [&](const JsonField& field) { add_bound(field, true); });
    }
    own("multipleOf", [&](const JsonField& field) {
      const double divisor = field.number();
      if (divisor >= 1 && divisor <= kMaxDivisor && divisor == std::floor(divisor)) {
        schema.multiple_of = static_cast<uint32_t>(divisor);
      } else {
        cannot_enforce(schema, "multipleOf",
                       concat(" unless it is a whole number from 1 to ", kMaxDivisor));
      }
    });
  }

  static void read_count(const Keywords& own, std::string_view keyword, uint32_t& count) {
    own(keyword, [&](const JsonField& field) {
      count = static_cast<uint32_t>(std::min<uint64_t>(field.integer(0, UINT64_MAX), INT32_MAX));
    });
  }

  static void read_string_rules(const Keywords& own, Schema& schema) {
    read_count(own, "minLength", schema.length.fewest);
    read_count(own, "maxLength", schema.length.most);
    own("pattern", [&](const JsonField& field) { schema.pattern = &field.string(); });
    own("format", [&](const JsonField& field) { schema.format = &field.string(); });
  }

  void read_array_rules(const JsonField& json, const Keywords& own, Schema& schema) {
    read_count(own, "minItems", schema.item_count.fewest);
    read_count(own, "maxItems", schema.item_count.most);
    // Before draft 2020-12, a tuple had these other names.
    const bool is_old_tuple = json["items"].is<Json::Array>();
    own(is_old_tuple ? "items" : "prefixItems",
        [&](const JsonField& field) { schema.prefix_items = subschemas(field); });
    own(is_old_tuple ? "additionalItems" : "items",
        [&](const JsonField& field) { schema.items = subschema(field); });
  }

  void read_object_rules(const Keywords& own, Schema& schema) {
    own("properties", [&](const JsonField& field) {
      schema.lists_properties = true;
      schema.properties = named_subschemas(field);
      for (const auto& [name, property] : field.object()) {
        const Json* flag = property.find("required");  // As in draft 3.
        if (flag != nullptr && flag->dump() == "true") schema.required.emplace_back(name);
      }
    });
    own("patternProperties",
        [&](const JsonField& field) { schema.pattern_properties = named_subschemas(field); });
    own("additionalProperties",
        [&](const JsonField& field) { schema.additional_properties = subschema(field); });
    own("propertyNames", [&](const JsonField& field) { schema.property_names = subschema(field); });
    own("required", [&](const JsonField& field) {
      for (const JsonField& name : field.items(SchemaDocument::kMaxSchemas)) {
        schema.required.emplace_back(name.string());
      }
    });
    // pydantic needs the tag of a union, though it does not list one with a default as required.
    own("discriminator", [&](const JsonField& tag) {
      if (tag.is<Json::Object>()) schema.required.emplace_back(tag["propertyName"].string());
    });
  }

  std::string root_path_;
  SchemaReferences references_;
  SchemaDocument document_;
  std::map<const Json*, Schema*> known_;
  std::deque<std::pair<const Json*, Schema*>> unread_;
};

}  // namespace

unsigned type_of(const Json& value) {
  if (value.is_null()) return kNullType;
  if (value.get<bool>() != nullptr) return kBooleanType;
  if (value.get<Json::Array>() != nullptr) return kArrayType;
  if (value.get<Json::Object>() != nullptr) return kObjectType;
  return value.get<std::string>() != nullptr ? kStringType : kIntegerType | kFractionType;
}

SchemaDocument read_schema(const JsonField& root, bool is_strict) {
  if (!root.present()) root.reject("a schema");
  if (root.value().dump().size() > SchemaDocument::kMaxBytes) {
    fail_at(root.path(), ErrorKind::unsupported, "it is over the limit of ",
            SchemaDocument::kMaxBytes, " bytes");
  }
  SchemaDocument document = SchemaReader(root, is_strict).take();
  if (is_strict) refuse_foreign_root(root, document.schemas.front());
  return document;
}

void refuse_keyword(const Schema& schema, std::string_view keyword, std::string_view when) {
  fail_at(schema.path, ErrorKind::unsupported, "Lacuna cannot enforce the keyword \"", keyword, '"',
          when);
}

}  // namespace lacuna
