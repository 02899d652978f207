// What the readers of all requests share.
#pragma once

#include <lacuna/lacuna.hpp>

#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "tools/flag_names.h"
#include "tools/server/api_error.h"

namespace lacuna {

/// JavaScript writes one where an app has cut a text within an emoji, and the parser refuses it.
void replace_lone_surrogates(std::string& body);

/// Throws ApiError unless it is an object.
Json parse_body(std::string_view body, size_t context);

/// Turns the failure that is being handled into a 400, for the body's member that holds the field
/// at fault. If it names no field, that member is `key`.
[[noreturn]] void blame(const char* key);

/// Calls `use` on a member that is present, and blames it for a failure.
template <class Use>
void with(const JsonField& json, const char* key, const Use& use) {
  try {
    if (json[key].present()) use(json[key]);
  } catch (...) {
    blame(key);
  }
}

/// Throws a 400 that names the member, unless it asks for nothing.
void refuse_field(const JsonField& json, const char* key, std::string_view advice = "");

/// For the library, of `client` and of the request's `cache_salt` and `cache_prompt`.
std::string read_cache_salt(const JsonField& json, std::string_view client);

std::vector<lacuna_token> read_tokens(const JsonField& list, const Model& model);

}  // namespace lacuna
