#pragma once

#include <memory>
#include <stdexcept>
#include <string>

namespace lacuna {

/// As in nginx. It is only ever seen in the log.
constexpr int kClientLeft = 499;
constexpr const char* kContextExceeded = "context_length_exceeded";

/// A failed request. Each API has a shape for it.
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

  [[nodiscard]] const std::string& param() const { return *param_; }
  [[nodiscard]] const char* code() const { return code_; }
  /// Valid UTF-8.
  [[nodiscard]] std::string message() const;
  /// In OpenAI's shape.
  [[nodiscard]] std::string body() const;

 private:
  int status_;
  std::shared_ptr<const std::string> param_;  ///< Shared, since a copy must not throw.
  const char* code_;
};

/// For the exception that is being handled.
ApiError current_api_error();

}  // namespace lacuna
