#pragma once

#include <atomic>

#include "tools/server/catalog.h"

namespace lacuna {

struct LoaderOptions {
  RuntimeOptions runtime;
  SessionOptions session;  ///< What it points to must outlive the loader.
  size_t slots = 4;
  Warn log = [](const std::string& /*line*/) {};
};

/// Opens the server's models, on one runtime. It converts and repacks, but never downloads.
class Loader {
 public:
  explicit Loader(LoaderOptions options);

  struct Files {
    std::filesystem::path path;
    std::optional<std::string> cache_folder;
  };
  /// Converts or repacks it, unless that has been done. It may take minutes, on any thread.
  [[nodiscard]] Files prepare(const Offer& offer);
  [[nodiscard]] Model open_model(const Offer& offer, const Files& files);
  /// With that `context` if the usual one is shorter, or as much of it as can be had. None while
  /// the other models leave no room.
  [[nodiscard]] std::optional<Batcher> open_batcher(const Model& model, const Offer& offer,
                                                    size_t context) const;
  /// From any thread. A conversion or a repacking then ends with an error.
  void give_up() { gives_up_ = true; }

  [[nodiscard]] const Runtime& runtime() const { return runtime_; }

 private:
  [[nodiscard]] Reporter reporter();
  void warn(const std::string& message);

  LoaderOptions options_;
  Runtime runtime_{options_.runtime};
  std::atomic<bool> gives_up_ = false;
  std::mutex warning_mutex_;
  std::string last_warning_;
};

/// The threads that run a model and read bodies have usual stacks, which count against a ulimit.
constexpr uint64_t kOwnStackBytes = uint64_t{24} << 20;

}  // namespace lacuna
