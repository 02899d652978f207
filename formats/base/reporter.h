// How the library tells of its work without printing. By default, nobody listens.
#pragma once

#include <functional>
#include <memory>
#include <string>

namespace lacuna {

using Warn = std::function<void(const std::string&)>;

/// Follows one long task, for as long as it lives.
class Progress {
 public:
  virtual ~Progress() = default;
  virtual void advance(double /*amount*/) {}
  /// Work that was done earlier, and so says nothing about the time left.
  virtual void skip(double /*amount*/) {}
};

struct Reporter {
  Warn warn = [](const std::string& /*message*/) {};
  Warn note = [](const std::string& /*message*/) {};
  std::function<std::unique_ptr<Progress>(const std::string& task, double total)> start =
      [](const std::string& /*task*/, double /*total*/) { return std::make_unique<Progress>(); };
};

}  // namespace lacuna
