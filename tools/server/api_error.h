#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "formats/base/json.h"
#include "formats/base/utf8.h"

namespace lacuna {

constexpr const char* kOutOfMemory = "the server is out of memory; try again";

/// A failed request, in OpenAI's shape.
class ApiError : public std::runtime_error {
 public:
  /// `param` may be empty. `code` is a literal, or null.
  ApiError(int status, const std::string& message, const std::string& param = "",
           const char* code = nullptr)
      : std::runtime_error(message),
        status_(status),
        param_(std::make_shared<const std::string>(param)),
        code_(code) {}

  ApiError(int, const std::string&, std::nullptr_t, const char* = nullptr) = delete;

  [[nodiscard]] int status() const { return status_; }

  [[nodiscard]] std::string body() const {
    const auto or_null = [](const char* text) { return text == nullptr ? Json() : Json(text); };
    const char* type = status_ >= 500   ? "server_error"
                       : status_ == 429 ? "rate_limit_error"
                                        : "invalid_request_error";
    const Json error = Json::Object{{"message", repair_utf8(what())},
                                    {"type", type},
                                    {"param", or_null(param_->empty() ? nullptr : param_->c_str())},
                                    {"code", or_null(code_)}};
    return Json(Json::Object{{"error", error}}).dump();
  }

 private:
  int status_;
  std::shared_ptr<const std::string> param_;  ///< Shared, since a copy must not throw.
  const char* code_;
};

}  // namespace lacuna
