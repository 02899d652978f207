// Gathers the files of one commit beside those that a folder has, and then swaps them in.
#pragma once

#include <functional>
#include <vector>

#include "tools/hub/download.h"
#include "tools/hub/name.h"
#include "tools/hub/record.h"
#include "tools/hub/settings.h"

namespace lacuna {

/// Files are named without the subfolder that a GGUF file may have in its repository.
class Fetcher {
 public:
  /// `choose` fetches the files. It is called anew if the repository changes meanwhile.
  static void run(const HubName& name, const HubSettings& settings,
                  const std::function<void(Fetcher&)>& choose);

  /// False if the model has no such file.
  bool fetch(const std::string& file);
  /// Whether it has been fetched.
  [[nodiscard]] bool has(const std::string& file) const { return files_.contains(file); }
  bool exists(const std::string& file);
  void drop(const std::string& file);
  /// Of a file that has been fetched.
  [[nodiscard]] const std::filesystem::path& path_of(const std::string& file) const {
    return files_.at(file);
  }

  [[nodiscard]] const std::string& repository() const { return repository_; }
  [[nodiscard]] const Reporter& reporter() const { return settings_.reporter; }
  [[nodiscard]] std::string advice_on_name() const;
  [[noreturn]] void fail_to_find(std::string_view file, std::string_view advice) const;

 private:
  Fetcher(const HubName& name, const HubSettings& settings, bool keeps_commit);

  /// Null unless the finished download has that file, and is of this commit.
  [[nodiscard]] const RecordedFile* find_recorded(const std::string& file) const;
  bool fetch_from_hub(const std::string& file);
  /// Takes the file that is there, or one that an earlier command left whole, if the hub agrees.
  bool reuse(const std::string& file, const std::string& hash);
  [[nodiscard]] std::string fault_of(const std::string& file, const HubReply& reply) const;
  /// A 404 is asked about again. It may be a passing fault, or a mirror that knows only `main`.
  HubReply request(const std::string& file, const std::function<HubReply(const HubRequest&)>& send);
  /// What an earlier commit or an earlier attempt left, and would be read with the new files.
  [[nodiscard]] std::vector<std::filesystem::path> find_leftovers() const;
  [[nodiscard]] bool changes_the_model(const DownloadRecord& record) const;
  /// In an order that leaves no wrong model, wherever the process is killed.
  void swap_in();
  [[noreturn]] void fail_as_refused(const std::string& file, const HubReply& reply) const;

  std::string repository_;
  std::string gguf_file_;  ///< As in the name.
  std::string subfolder_;  ///< Empty, or with a slash at its end.
  const HubSettings& settings_;
  std::filesystem::path folder_;
  std::optional<DownloadRecord> earlier_;
  std::string commit_;
  /// Where each is, checked, until it is swapped in.
  std::map<std::string, std::filesystem::path> files_;
  bool has_unhashed_files_ = false;
};

HubRequest hub_request(const std::string& repository, std::string_view revision,
                       std::string_view file, const HubSettings& settings);

}  // namespace lacuna
