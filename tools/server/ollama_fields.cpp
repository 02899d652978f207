#include "tools/server/ollama_fields.h"

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "tools/server/routes.h"

namespace lacuna::ollama {
namespace {

/// After a 404, its clients would try to pull the name.
void expect_valid_name(const Catalog& catalog, const std::string& name) {
  bool is_valid = !name.starts_with('/');
  for (std::string_view parts = name; !parts.empty();) {
    for (std::string_view part = take_until(parts, '/'); !part.empty();) {
      is_valid &= is_plain_name(take_until(part, ':'));
    }
  }
  if (!is_valid && !catalog.find(name))
    throw ApiError(400, "invalid model name " + quote(name), "model");
}

}  // namespace

std::string read_model_name(const Call& call, const JsonField& json, int status_if_missing) {
  std::string name = json["model"].string("");
  if (call.catalog().only() != nullptr) return name;
  if (name.empty()) throw ApiError(status_if_missing, "`model` is required", "model");
  expect_valid_name(call.catalog(), name);
  return name;
}

std::string read_either_name(const Call& call, const JsonField& json) {
  std::string name = json[json["model"].string("").empty() ? "name" : "model"].string("");
  if (name.empty()) throw ApiError(400, "`model` is required", "model");
  expect_valid_name(call.catalog(), name);
  return name;
}

std::string describe_error(const ApiError& error) {
  return Json(Json::Object{{"error", error.message()}}).dump();
}

}  // namespace lacuna::ollama
