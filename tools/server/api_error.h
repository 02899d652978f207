#pragma once

#include <stdexcept>
#include <string>

#include "formats/base/json.h"
#include "formats/base/utf8.h"

namespace lacuna {

constexpr const char* kOutOfMemory = "the server is out of memory; try again";

/// A failed request, in OpenAI's shape.
class ApiError : public std::runtime_error {
 public:
  /// `param` and `code` are literals, or null.
  ApiError(int status, const std::string& message, const char* param = nullptr,
           const char* code = nullptr)
      : std::runtime_error(message), status_(status), param_(param), code_(code) {}

  [[nodiscard]] int status() const { return status_; }

  [[nodiscard]] std::string body() const {
    const auto or_null = [](const char* text) { return text == nullptr ? Json() : Json(text); };
    const char* type = status_ >= 500   ? "server_error"
                       : status_ == 429 ? "rate_limit_error"
                                        : "invalid_request_error";
    const Json error = Json::Object{{"message", repair_utf8(what())},
                                    {"type", type},
                                    {"param", or_null(param_)},
                                    {"code", or_null(code_)}};
    return Json(Json::Object{{"error", error}}).dump();
  }

 private:
  int status_;
  const char* param_;
  const char* code_;
};

}  // namespace lacuna
