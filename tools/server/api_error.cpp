#include "tools/server/api_error.h"

#include <system_error>

#include <lacuna/lacuna.hpp>

#include "formats/base/error.h"
#include "formats/base/json.h"
#include "formats/base/utf8.h"
#include "tools/flag_names.h"

namespace lacuna {
namespace {

ApiError out_of_memory() { return {503, "the server is out of memory; try again"}; }

ApiError api_error_of(const Exception& error) {
  const std::string message = with_flag_names(error.what());
  switch (error.status()) {
    case LACUNA_OUT_OF_MEMORY:
      return out_of_memory();
    case LACUNA_CONTEXT_FULL:
      return {400, message, "", kContextExceeded};
    case LACUNA_INVALID_ARGUMENT:
    case LACUNA_UNSUPPORTED:
      return {400, message};
    default:
      return {500, message};
  }
}

ApiError api_error_of(const Error& error) {
  if (error.kind() == ErrorKind::memory) return out_of_memory();
  const std::string& path = error.field();
  if (path.empty()) return {500, with_flag_names(error.what())};
  // A message about a field quotes the client's text, which must stay as it is.
  return {400, error.what(), path.substr(0, path.find_first_of(".[")),
          error.kind() == ErrorKind::context_full ? kContextExceeded : nullptr};
}

}  // namespace

std::string ApiError::message() const { return repair_utf8(what()); }

std::string ApiError::body() const {
  const char* type = status_ >= 500   ? "server_error"
                     : status_ == 429 ? "rate_limit_error"
                                      : "invalid_request_error";
  const Json error = Json::Object{{"message", message()},
                                  {"type", type},
                                  {"param", param_->empty() ? Json() : Json(*param_)},
                                  {"code", code_ == nullptr ? Json() : Json(code_)}};
  return Json(Json::Object{{"error", error}}).dump();
}

ApiError current_api_error() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const Exception& error) {
    return api_error_of(error);
  } catch (const Error& error) {
    return api_error_of(error);
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::system_error& error) {
    // That is how a thread fails to start.
    const bool is_lack = error.code() == std::errc::resource_unavailable_try_again;
    return is_lack ? out_of_memory() : ApiError(500, error.what());
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

}  // namespace lacuna
