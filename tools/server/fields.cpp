#include "tools/server/fields.h"

#include <atomic>
#include <charconv>

#include "engine/chat/request_fields.h"

namespace lacuna {
namespace {

/// 0xD8 to 0xDF if the escape of half a surrogate pair starts the text, and else 0.
unsigned surrogate_at(std::string_view text) {
  unsigned top = 0;
  if (text.size() < 6 || !text.starts_with("\\u")) return 0;
  std::from_chars(text.data() + 2, text.data() + 4, top, 16);
  return top >= 0xD8 && top <= 0xDF ? top : 0;
}

}  // namespace

void replace_lone_surrogates(std::string& body) {
  for (size_t at = 0; (at = body.find('\\', at)) != std::string::npos; at += 2) {
    const unsigned first = surrogate_at(std::string_view(body).substr(at));
    if (first == 0) continue;
    if (first < 0xDC && surrogate_at(std::string_view(body).substr(at + 6)) >= 0xDC) {
      at += 6;
    } else {
      body.replace(at + 2, 4, "FFFD");
    }
  }
}

/// A parsed value takes some 40 bytes, so a body of tiny ones would cost 20 times its size.
Json parse_body(std::string_view body, size_t context) {
  constexpr size_t kMaxBodyValues = 200'000;
  if (body.empty()) throw ApiError(400, "the body is missing");
  try {
    Json json = Json::parse(body, kMaxBodyValues + context);
    std::ignore = JsonField(json).object();
    return json;
  } catch (const Error& error) {
    const bool is_over_limit = error.kind() == ErrorKind::unsupported;
    throw ApiError(400, concat(is_over_limit ? "the body: " : "the body is not a JSON object: ",
                               error.what()));
  }
}

void blame(const char* key) {
  try {
    throw;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::memory) throw std::bad_alloc();
    if (!error.field().empty()) throw current_api_error();
    throw ApiError(400, with_flag_names(error.what()), key,
                   error.kind() == ErrorKind::context_full ? kContextExceeded : nullptr);
  } catch (const Exception& error) {
    if (error.status() == LACUNA_OUT_OF_MEMORY) throw;
    throw ApiError(400, with_flag_names(error.what()), key,
                   error.status() == LACUNA_CONTEXT_FULL ? kContextExceeded : nullptr);
  }
}

void refuse_field(const JsonField& json, const char* key, std::string_view advice) {
  if (asks_for_nothing(json[key])) return;
  throw ApiError(400,
                 concat("this server does not support `", json[key].path(), '`',
                        advice.empty() ? "" : "; ", advice),
                 key, "unsupported_parameter");
}

std::string read_cache_salt(const JsonField& json, std::string_view client) {
  constexpr size_t kMaxSaltBytes = 1024;
  static std::atomic<size_t> unshared_requests;
  Json::Array parts{std::string(client)};
  with(json, "cache_salt", [&](const JsonField& field) {
    if (field.string().size() > kMaxSaltBytes)
      field.reject(concat("at most ", kMaxSaltBytes, " bytes"));
    parts.emplace_back(field.string());
  });
  with(json, "cache_prompt", [&](const JsonField& field) {
    if (!field.boolean(true)) parts.emplace_back(++unshared_requests);
  });
  return Json(std::move(parts)).dump();
}

std::vector<lacuna_token> read_tokens(const JsonField& list, const Model& model) {
  const size_t last_token = model.info().vocabulary - 1;
  std::vector<lacuna_token> tokens;
  for (const Json& item : list.array()) {
    tokens.push_back(static_cast<lacuna_token>(JsonField(item, list.path()).count(0, last_token)));
  }
  return tokens;
}

}  // namespace lacuna
