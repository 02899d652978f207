#include "engine/grammar/schema_references.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr size_t kMaxIdBytes = 1024;
constexpr std::string_view kKeywordsOfData[] = {"const", "enum", "default", "examples"};
constexpr std::string_view kKeywordsOfNames[] = {"properties", "patternProperties", "$defs",
                                                 "definitions", "dependentSchemas"};

/// As in RFC 3986. Neither has a fragment.
std::string resolve_uri(std::string_view base, std::string_view reference) {
  if (reference.empty()) return std::string(base);
  if (reference.find(':') < reference.find('/')) return std::string(reference);
  const size_t scheme_end = base.find("//");
  const size_t host_end = scheme_end == std::string::npos ? 0 : base.find('/', scheme_end + 2);
  if (reference.starts_with('/')) return concat(base.substr(0, host_end), reference);
  if (reference.starts_with("./")) reference.remove_prefix(2);
  if (host_end == std::string::npos) return concat(base, '/', reference);
  return concat(base.substr(0, base.rfind('/') + 1), reference);
}

std::string unescape_pointer_step(std::string_view step) {
  std::string key;
  for (size_t i = 0; i < step.size(); ++i) {
    const std::string_view code = step.substr(i + 1, 2);
    const char* end = code.data() + code.size();
    uint8_t byte = 0;
    if (step[i] == '%' && code.size() == 2 &&
        std::from_chars(code.data(), end, byte, 16).ptr == end) {
      key += static_cast<char>(byte);
      i += 2;
    } else if (step[i] == '~' && !code.empty()) {
      key += step[++i] == '1' ? '/' : '~';
    } else {
      key += step[i];
    }
  }
  return key;
}

const Json* follow_pointer_step(const Json& parent, const std::string& key) {
  const auto* items = parent.get<Json::Array>();
  if (items == nullptr) return parent.find(key);
  size_t index = SIZE_MAX;
  std::from_chars(key.data(), key.data() + key.size(), index);
  return index < items->size() ? &(*items)[index] : nullptr;
}

const std::string* string_member(const Json& object, std::string_view key) {
  const Json* member = object.find(key);
  return member == nullptr ? nullptr : member->get<std::string>();
}

}  // namespace

SchemaReferences::SchemaReferences(const Json& root) {
  index(root, &named_.emplace("", &root).first->first);
}

void SchemaReferences::index(const Json& schema, const std::string* base) {
  if (const auto* items = schema.get<Json::Array>()) {
    for (const Json& item : *items) index(item, base);
  }
  const auto* members = schema.get<Json::Object>();
  if (members == nullptr) return;
  if (const std::string* id = string_member(schema, "$id")) {
    std::string_view anchor = *id;
    const std::string uri = resolve_uri(*base, take_until(anchor, '#'));
    if (uri.size() > kMaxIdBytes) {
      fail(ErrorKind::unsupported, "an $id is over the limit of ", kMaxIdBytes, " bytes");
    }
    base = &named_.emplace(uri, &schema).first->first;
    if (!anchor.empty()) named_.emplace(concat(uri, '#', anchor), &schema);
  }
  for (const char* keyword : {"$anchor", "$dynamicAnchor"}) {
    const std::string* anchor = string_member(schema, keyword);
    if (anchor != nullptr) named_.emplace(concat(*base, '#', *anchor), &schema);
  }
  bases_[&schema] = base;
  for (const auto& [key, member] : *members) {
    const auto* named = member.get<Json::Object>();
    if (named != nullptr && std::ranges::count(kKeywordsOfNames, key) != 0) {
      for (const auto& [name, inner] : *named) index(inner, base);
    } else if (std::ranges::count(kKeywordsOfData, key) == 0) {
      index(member, base);
    }
  }
}

const Json* SchemaReferences::find(const Json& referrer, std::string_view reference) const {
  const auto base = bases_.find(&referrer);
  std::string name =
      resolve_uri(base == bases_.end() ? "" : *base->second, take_until(reference, '#'));
  const bool is_anchor = !reference.empty() && !reference.starts_with('/');
  if (is_anchor) name += concat('#', std::exchange(reference, {}));
  const auto found = named_.find(name);
  const Json* target = found == named_.end() ? nullptr : found->second;
  while (target != nullptr && !reference.empty()) {
    const std::string_view step = reference.substr(1, reference.find('/', 1) - 1);
    reference.remove_prefix(1 + step.size());
    target = follow_pointer_step(*target, unescape_pointer_step(step));
  }
  return target;
}

}  // namespace lacuna
