#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "formats/base/error.h"
#include "formats/base/folder_lock.h"
#include "formats/base/reporter.h"
#include "formats/base/text_file.h"

namespace lacuna {

/// The folder beside an output in which finished steps wait. A step's file is whole if it exists.
class StepFolder {
 public:
  /// `key` is all that the steps depend on. Those of another key are not seen. It waits for another
  /// process that has the folder open.
  void open(const std::filesystem::path& output, const std::string& key, const Reporter& reporter);

  /// Gives `read(path)` if an earlier run has left the step undamaged. Else gives `make()`, after
  /// `save(path, result)` if the folder is open.
  template <class Make, class Save, class Read>
  [[nodiscard]] auto step(const std::string& name, const Make& make, const Save& save,
                          const Read& read) const {
    if (auto earlier = find(name, read)) return std::move(*earlier);
    auto result = make();
    if (!folder_.empty()) save(path_of(name), result);
    return result;
  }

  /// The first half of that.
  template <class Read>
  [[nodiscard]] auto find(const std::string& name, const Read& read) const
      -> std::optional<decltype(read(std::filesystem::path()))> {
    const std::filesystem::path path = path_of(name);
    try {
      if (!folder_.empty() && is_file(path)) return read(path);
    } catch (const Error&) {
      warn_(concat(path.string(), " cannot be read, so that step is done again"));
    }
    return std::nullopt;
  }

  [[nodiscard]] std::filesystem::path path_of(const std::string& step) const;

  /// Removes the steps of every key.
  void clear() const;

 private:
  std::filesystem::path folder_;
  std::optional<FolderLock> lock_;
  std::string prefix_;
  Warn warn_;
};

}  // namespace lacuna
