#pragma once

#include <filesystem>
#include <string>

#include "formats/base/error.h"
#include "formats/base/reporter.h"
#include "formats/base/text_file.h"

namespace lacuna {

/// The folder beside an output in which finished steps wait. A step's file is whole if it exists.
class StepFolder {
 public:
  /// `key` is all that the steps depend on. Those of another key are not seen.
  StepFolder(const std::filesystem::path& output, const std::string& key, Warn warn);

  /// Gives `read(path)`, after `make(path)` unless an earlier run has left the step undamaged.
  template <class Make, class Read>
  [[nodiscard]] auto step(const std::string& name, const Make& make, const Read& read) const {
    const std::filesystem::path path = path_of(name);
    try {
      if (is_file(path)) return read(path);
    } catch (const Error&) {
      warn_(concat(path.string(), " cannot be read, so that step is done again"));
    }
    make(path);
    return read(path);
  }

  /// Removes the steps of every key, and the folder unless it has other files.
  void clear() const;

  void remove_if_empty() const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const std::string& step) const;

  std::filesystem::path folder_;
  std::string prefix_;
  Warn warn_;
};

}  // namespace lacuna
