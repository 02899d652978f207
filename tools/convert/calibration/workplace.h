#pragma once

#include <filesystem>
#include <string>

namespace lacuna {

/// The folder beside an output in which finished steps wait. A step's file is whole if it exists.
class Workplace {
 public:
  /// `key` is all that the steps depend on. Those of another key are not seen.
  Workplace(const std::filesystem::path& output, const std::string& key);

  [[nodiscard]] std::filesystem::path path_of(const std::string& step) const;
  /// Removes the steps of every key, and the folder unless it has other files.
  void clear() const;

  void remove_if_empty() const;

 private:
  std::filesystem::path folder_;
  std::string prefix_;
};

}  // namespace lacuna
