// What the readers of all requests share.
#pragma once

#include <lacuna/lacuna.hpp>

#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "tools/flag_names.h"
#include "tools/server/api_error.h"

namespace lacuna {

constexpr const char* kContextExceeded = "context_length_exceeded";

/// Throws ApiError unless it is an object.
Json parse_body(std::string_view body, size_t context);

/// Calls `use` on a member that is present, and blames it for a failure.
template <class Use>
void with(const JsonField& json, const char* key, const Use& use) {
  try {
    if (json[key].present()) use(json[key]);
  } catch (const Error& error) {
    throw ApiError(400, error.what(), key);
  } catch (const Exception& error) {
    if (error.status() == LACUNA_OUT_OF_MEMORY) throw;
    throw ApiError(400, with_flag_names(error.what()), key,
                   error.status() == LACUNA_CONTEXT_FULL ? kContextExceeded : nullptr);
  }
}

std::vector<lacuna_token> read_tokens(const JsonField& list, const Model& model);

}  // namespace lacuna
