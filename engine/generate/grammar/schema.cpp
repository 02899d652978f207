#include "engine/generate/grammar/schema.h"

#include <algorithm>
#include <cmath>

#include "engine/generate/grammar/schema_references.h"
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
    fail(ErrorKind::malformed, root.path, ": ", quote(key),
         R"( is no keyword, and this would allow any value; expected the schema itself, such as )"
         R"({"type": "object", "properties": {"name": {"type": "string"}}})");
  }
}

unsigned read_types(const JsonField& field) {
  unsigned types = 0;
  for (const JsonField& name : field.one_or_more(std::size(kTypeNames))) {
    const auto* row =
        std::ranges::find(kTypeNames, name.string(), &std::pair<std::string_view, unsigned>::first);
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
      fail(ErrorKind::unsupported, root_path_, ": it has more than the limit of ",
           SchemaDocument::kMaxSchemas, " subschemas");
    }
    return document_.schemas.emplace_back(Schema{std::move(path)});
  }

  const Schema* schema_at(const Json& json, std::string path) {
    Schema*& known = known_[&json];
    if (known == nullptr) unread_.emplace_back(&json, known = &add(std::move(path)));
    return known;
  }

  const Schema* subschema(const JsonField& field) {
    return field.present() ? schema_at(field.value(), field.path()) : nullptr;
  }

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
    if (!field.present()) return members;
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

  void read(const JsonField& json, Schema& schema) {
    if (json.is<bool>()) {
      if (!json.boolean(true)) restrict(schema, 0);
      return;
    }
    if (!json.is<Json::Object>()) json.reject("a schema, which is an object");
    for (const auto& [keyword, harmless] : kUnenforcedKeywords) {
      const JsonField field = json[keyword];
      if (field.present() && field.value().dump() != harmless) cannot_enforce(schema, keyword);
    }
    if (json["if"].present() && json["then"].or_else(json["else"]).present()) {
      cannot_enforce(schema, "if");
    }
    // Each of these notes it if it finds a keyword of its own.
    const auto own = [&](std::string_view keyword) {
      schema.has_own_rules |= json[keyword].present();
      return json[keyword];
    };
    if (own("type").present()) schema.types = read_types(json["type"]);
    read_combinations(json, schema);
    read_number_rules(own, schema);
    read_string_rules(own, schema);
    read_array_rules(own, schema);
    read_object_rules(own, schema);
  }

  using Keywords = std::function<JsonField(std::string_view)>;

  static void restrict(Schema& schema, unsigned types) {
    schema.has_own_rules = true;
    schema.types &= types;
  }

  void read_combinations(const JsonField& json, Schema& schema) {
    if (const JsonField reference = json["$ref"]; reference.present()) {
      const Json* target = references_.find(json.value(), reference.string());
      if (target == nullptr) reference.reject("a part of this same schema");
      const std::string path = concat(root_path_, '[', quote(reference.string()), ']');
      schema.all_of.push_back(schema_at(*target, path));
    }
    for (const Schema* part : subschemas(json["allOf"])) schema.all_of.push_back(part);
    if (json["anyOf"].present()) schema.choices.push_back({subschemas(json["anyOf"]), false});
    if (json["oneOf"].present()) schema.choices.push_back({subschemas(json["oneOf"]), true});
    if (json["enum"].present()) allow_only(json["enum"].array(), schema);
    if (json["const"].stated()) allow_only({&json["const"].value(), 1}, schema);
    if (json["not"].present()) {
      const std::string excluded = json["not"].value().dump();
      if (excluded == "{}" || excluded == "true") {
        restrict(schema, 0);
      } else if (excluded != "false") {
        cannot_enforce(schema, "not");
      }
    }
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

  void read_number_rules(const Keywords& own, Schema& schema) const {
    for (const bool is_upper : {false, true}) {
      const JsonField inclusive = own(is_upper ? "maximum" : "minimum");
      const JsonField exclusive = own(is_upper ? "exclusiveMaximum" : "exclusiveMinimum");
      const auto add_bound = [&](const JsonField& field, bool is_exclusive) {
        if (!field.present()) return;
        std::ignore = field.number();
        schema.bounds.push_back({&field.value(), is_upper, is_exclusive});
      };
      // In draft 4 and OpenAPI 3.0, the exclusive one is a flag on the other.
      add_bound(inclusive, exclusive.is<bool>() && exclusive.boolean(false));
      if (!exclusive.is<bool>()) add_bound(exclusive, true);
    }
    if (const JsonField field = own("multipleOf"); field.present()) {
      const double divisor = field.number();
      if (divisor >= 1 && divisor <= kMaxDivisor && divisor == std::floor(divisor)) {
        schema.multiple_of = static_cast<uint32_t>(divisor);
      } else {
        cannot_enforce(schema, "multipleOf",
                       concat(" unless it is a whole number from 1 to ", kMaxDivisor));
      }
    }
  }

  static Schema::Counts read_counts(const JsonField& fewest, const JsonField& most) {
    const auto count = [](const JsonField& field, uint32_t fallback) {
      if (!field.present()) return fallback;
      return static_cast<uint32_t>(std::min<uint64_t>(field.integer(0, UINT64_MAX), INT32_MAX));
    };
    return {count(fewest, 0), count(most, kUnbounded)};
  }

  static void read_string_rules(const Keywords& own, Schema& schema) {
    schema.length = read_counts(own("minLength"), own("maxLength"));
    if (const JsonField field = own("pattern"); field.present()) schema.pattern = &field.string();
    if (const JsonField field = own("format"); field.present()) schema.format = &field.string();
  }

  void read_array_rules(const Keywords& own, Schema& schema) {
    schema.item_count = read_counts(own("minItems"), own("maxItems"));
    // Before draft 2020-12, a tuple had these other names.
    const bool is_old_tuple = own("items").is<Json::Array>();
    schema.prefix_items = subschemas(own(is_old_tuple ? "items" : "prefixItems"));
    schema.items = subschema(own(is_old_tuple ? "additionalItems" : "items"));
  }

  void read_object_rules(const Keywords& own, Schema& schema) {
    schema.lists_properties = own("properties").present();
    schema.properties = named_subschemas(own("properties"));
    schema.pattern_properties = named_subschemas(own("patternProperties"));
    schema.additional_properties = subschema(own("additionalProperties"));
    schema.property_names = subschema(own("propertyNames"));
    for (const JsonField& name : own("required").items(SchemaDocument::kMaxSchemas)) {
      schema.required.emplace_back(name.string());
    }
    // pydantic needs the tag of a union, though it does not list one with a default as required.
    if (const JsonField tag = own("discriminator"); tag.is<Json::Object>()) {
      schema.required.emplace_back(tag["propertyName"].string());
    }
  }

  std::string root_path_;
  SchemaReferences references_;
  SchemaDocument document_;
  std::map<const Json*, Schema*> known_;
  std::deque<std::pair<const Json*, Schema*>> unread_;
};

}  // namespace

unsigned type_of(const Json& scalar) {
  if (scalar.is_null()) return kNullType;
  if (scalar.get<bool>() != nullptr) return kBooleanType;
  return scalar.get<std::string>() != nullptr ? kStringType : kIntegerType | kFractionType;
}

SchemaDocument read_schema(const JsonField& root, bool is_strict) {
  if (!root.present()) root.reject("a schema");
  if (root.value().dump().size() > SchemaDocument::kMaxBytes) {
    fail(ErrorKind::unsupported, root.path(), ": it is over the limit of ",
         SchemaDocument::kMaxBytes, " bytes");
  }
  SchemaDocument document = SchemaReader(root, is_strict).take();
  refuse_foreign_root(root, document.schemas.front());
  return document;
}

void refuse_keyword(const Schema& schema, std::string_view keyword, std::string_view when) {
  fail(ErrorKind::unsupported, schema.path, ": Lacuna cannot enforce the keyword \"", keyword, '"',
       when);
}

}  // namespace lacuna
