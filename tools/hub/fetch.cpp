#include "tools/hub/fetch.h"

#include <algorithm>
#include <set>

#include "engine/families/family.h"
#include "engine/load/tensor_names.h"
#include "engine/text/text_files.h"
#include "formats/base/error.h"
#include "formats/base/file_kind.h"
#include "formats/base/text_file.h"
#include "formats/safetensors/reader.h"
#include "tools/cli/terminal.h"
#include "tools/hub/cache.h"
#include "tools/hub/download.h"
#include "tools/hub/hash.h"
#include "tools/hub/record.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxAttempts = 3;
constexpr const char* kOptionalFiles[] = {"tokenizer_config.json", "special_tokens_map.json",
                                          "added_tokens.json", "generation_config.json",
                                          "chat_template.jinja"};

struct RepositoryMoved {};

/// A hash cannot tell of a page that came without one, or with its own.
void expect_its_kind(const fs::path& name, const fs::path& path, bool has_hash) {
  const MappedFile file(path);
  if (name.extension() == ".safetensors") {
    read_safetensors(file.bytes());
  } else if (!file.bytes().empty()) {
    refuse_foreign_file(file.bytes(), "text");
  }
  if (name.extension() == ".json" && !has_hash) Json::parse(read_text_file(path));
}

/// Gathers the files of one commit beside those that the folder has, and then swaps them in.
class Fetcher {
 public:
  Fetcher(std::string repository, const HubSettings& settings, bool keeps_commit)
      : repository_(std::move(repository)),
        settings_(settings),
        folder_(download_folder(repository_, settings)),
        earlier_(read_record(folder_)),
        commit_(earlier_ && keeps_commit ? earlier_->commit : "") {}

  void run(bool needs_tokenizer) {
    // Before gigabytes of weights that would not run.
    fetch_config();
    fetch_tokenizer(needs_tokenizer);
    for (const char* file : kOptionalFiles) fetch(file);
    fetch_weights();
    swap_in();
    if (!has_unhashed_files_) return;
    warn(concat(settings_.endpoint, " states no hash for some files of ", repository_,
                ", so damage on the way may go unseen"));
  }

 private:
  void fetch_config() {
    const bool has_config = fetch("config.json");
    if (has_config) {
      try {
        const Json config = Json::parse_file(files_.at("config.json"));
        about(repository_, [&] { read_spec(JsonField(config)); });
      } catch (const Error&) {
        drop("config.json");
        throw;
      }
    }
    if (fetch(kAdapterConfigFile)) {
      drop(kAdapterConfigFile);
      about(repository_, [] { refuse_adapter(kAdapterConfigFile); });
    }
    if (!has_config) fail_to_find("config.json", advice_on_name());
  }

  void fetch_tokenizer(bool is_needed) {
    if (fetch("tokenizer.json") || (fetch("vocab.json") && fetch("merges.txt"))) return;
    drop("vocab.json");
    if (fetch(kSentencePieceFile) || !is_needed) return;
    fail_to_find("tokenizer.json", "try again, or give `lacuna run` one with --tokenizer");
  }

  /// As in a folder, the single file outranks an index that does not list it.
  void fetch_weights() {
    constexpr std::string_view kAdvice = "Lacuna needs the weights as safetensors";
    std::vector<std::string> shards;
    if (fetch(kSafetensorsIndexFile)) shards = shard_names(files_.at(kSafetensorsIndexFile));
    if (std::ranges::count(shards, kSafetensorsFile) == 0 && fetch(kSafetensorsFile)) {
      const auto is_there = [&](const std::string& shard) {
        return is_plain_name(shard) && exists(shard);
      };
      if (!shards.empty() && std::ranges::all_of(shards, is_there)) {
        warn(unused_shards_warning(repository_));
      }
      return drop(kSafetensorsIndexFile);
    }
    if (shards.empty()) fail_to_find(kSafetensorsFile, kAdvice);
    for (const std::string& shard : shards) {
      if (!fetch(shard)) fail_to_find(shard, "its index lists that file");
    }
  }

  /// False if the model has no such file.
  bool fetch(const std::string& file) {
    if (!is_plain_name(file)) {
      fail(ErrorKind::malformed, repository_, " lists the file ", quote(file));
    }
    if (files_.contains(file)) return true;
    const fs::path target = folder_ / file;
    const RecordedFile* recorded = find_recorded(file);
    if (recorded != nullptr && !commit_.empty() && is_file(target) &&
        RecordedFile::of(target) == *recorded) {
      files_[file] = target;
      return true;
    }
    if (fetch_from_hub(file)) return true;
    if (find_recorded(file) == nullptr) return false;
    fail_to_find(file, "it had before, so try again, or start anew with `lacuna rm`");
  }

  /// Null unless the finished download has that file, and is of this commit.
  [[nodiscard]] const RecordedFile* find_recorded(const std::string& file) const {
    if (!earlier_ || earlier_->commit != commit_ || !earlier_->files.contains(file)) return nullptr;
    return &earlier_->files.at(file);
  }

  bool fetch_from_hub(const std::string& file) {
    const fs::path target = folder_ / file;
    for (int attempt = 1;; ++attempt) {
      // As huggingface_hub asks first, some mirrors state the commit and the hash only then.
      const HubReply stated = request(file, ask_about);
      if (stated.status == 404) return false;
      if (reuse(file, stated.hash)) return true;
      HubReply reply =
          request(file, [&](const HubRequest& what) { return download(what, target); });
      if (reply.status == 404 && stated.status != 200) return false;
      if (reply.status == 404) fail_to_find(file, "a moment ago it had, so try again");
      if (reply.status != 200) fail_as_refused(file, reply);
      if (!stated.hash.empty()) reply.hash = stated.hash;
      if (reply.commit.empty()) reply.commit = stated.commit;
      const std::string fault = fault_of(file, reply);
      if (fault.empty()) {
        has_unhashed_files_ |= reply.hash.empty();
        files_[file] = partial_file(target);
        return true;
      }
      drop(file);
      if (attempt == kMaxAttempts) {
        fail(ErrorKind::io, repository_, ": ", file, " arrived damaged from ", settings_.endpoint,
             ' ', kMaxAttempts, " times: ", fault);
      }
    }
  }

  /// Takes the file that is there, or one that an earlier command left whole, if the hub agrees.
  bool reuse(const std::string& file, const std::string& hash) {
    const fs::path target = folder_ / file;
    std::vector<fs::path> candidates;
    if (is_file(target)) candidates.push_back(target);
    if (is_file(partial_file(target)) && !is_file(version_file(target))) {
      candidates.push_back(partial_file(target));
    }
    const auto sound = std::ranges::find_if(candidates, [&](const fs::path& path) {
      return !hash.empty() && !differs_from_hash(path, hash);
    });
    if (sound != candidates.end()) files_[file] = *sound;
    return sound != candidates.end();
  }

  [[nodiscard]] std::string fault_of(const std::string& file, const HubReply& reply) const {
    const fs::path path = partial_file(folder_ / file);
    try {
      expect_its_kind(file, path, !reply.hash.empty());
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::memory) throw;
      return error.what();
    }
    if (!reply.hash.empty() && differs_from_hash(path, reply.hash)) {
      return "its hash is not the one that the hub states";
    }
    if (reply.hash.empty() && reply.commit.empty() && !commit_.empty()) {
      return "the answer lacks the hub's headers; a proxy may have made it";
    }
    return "";
  }

  bool exists(const std::string& file) { return request(file, ask_about).status == 200; }

  /// A 404 is asked about again. It may be a passing fault, or a mirror that knows only `main`.
  template <class Send>
  HubReply request(const std::string& file, const Send& send) {
    const auto at = [&](std::string_view revision) {
      return send({hub_url(repository_, revision, file, settings_), settings_.token});
    };
    const std::string revision = is_plain_name(commit_) ? commit_ : "main";
    HubReply reply = at(revision);
    if (reply.status == 404) reply = at(reply.commit == revision ? revision : "main");
    if (commit_.empty()) commit_ = reply.commit;
    if (reply.status != 404 && !reply.commit.empty() && reply.commit != commit_) {
      throw RepositoryMoved{};
    }
    return reply;
  }

  void drop(const std::string& file) {
    files_.erase(file);
    fs::remove(partial_file(folder_ / file));
  }

  /// What an earlier commit or an earlier attempt left, and would be read with the new files.
  [[nodiscard]] std::vector<fs::path> find_leftovers() const {
    const std::set<fs::path> extensions{".json",  ".txt",  ".safetensors", ".jinja",
                                        ".model", ".part", ".etag"};
    std::vector<fs::path> leftovers;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      const fs::path& path = entry.path();
      if (files_.contains(path.filename()) ||
          (path.extension() == ".part" && files_.contains(path.stem()))) {
        continue;
      }
      if (extensions.contains(path.extension())) leftovers.push_back(path);
    }
    return leftovers;
  }

  [[nodiscard]] bool changes_the_model(const DownloadRecord& record) const {
    if (earlier_ && earlier_->is_checked()) return earlier_->files != record.files;
    bool changes = false;
    for (const auto& [file, path] : files_) {
      const fs::path target = folder_ / file;
      if (!is_file(target)) {
        changes |= earlier_.has_value();
      } else if (path != target && RecordedFile::of(target) != record.files.at(file)) {
        warn(concat(target.string(), " was damaged, or has changed on the hub; it is replaced"));
        changes = true;
      }
    }
    return changes;
  }

  /// In an order that leaves no wrong model, wherever the process is killed.
  void swap_in() {
    DownloadRecord record{.commit = commit_};
    for (const auto& [file, path] : files_) record.files[file] = RecordedFile::of(path);
    if (changes_the_model(record)) discard_conversions(repository_, settings_);
    fs::remove(record_file(folder_));
    for (const fs::path& path : find_leftovers()) fs::remove(path);
    for (const auto& [file, path] : files_) {
      fs::rename(path, folder_ / file);
      fs::remove(partial_file(folder_ / file));
    }
    write_record(record, folder_);
  }

  [[nodiscard]] std::string advice_on_name() const {
    return "check the name" + suggest_model(repository_, settings_);
  }

  [[noreturn]] void fail_to_find(std::string_view file, std::string_view advice) const {
    fail(ErrorKind::io, repository_, ": ", settings_.endpoint, " has no ", file,
         " for it (HTTP 404); ", advice);
  }

  /// The hub answers 401 for a name that does not exist, too.
  [[noreturn]] void fail_as_refused(const std::string& file, const HubReply& reply) const {
    const std::string_view on_access =
        settings_.token.empty() ? "for a gated or private model set HF_TOKEN"
                                : "see that your token is valid, and has access to this model";
    fail(ErrorKind::io, repository_, ": cannot download ", file, " from ", settings_.endpoint,
         " (HTTP ", reply.status, reply.complaint.empty() ? "" : ": " + quote(reply.complaint, 500),
         "); ", on_access, files_.empty() ? ", or " + advice_on_name() : "");
  }

  std::string repository_;
  const HubSettings& settings_;
  fs::path folder_;
  std::optional<DownloadRecord> earlier_;
  std::string commit_;
  std::map<std::string, fs::path> files_;  ///< Where each is, checked, until it is swapped in.
  bool has_unhashed_files_ = false;
};

}  // namespace

void fetch_model(const std::string& repository, const HubSettings& settings, bool needs_tokenizer) {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    try {
      return Fetcher(repository, settings, attempt == 0).run(needs_tokenizer);
    } catch (const RepositoryMoved&) {
      note(concat(repository, " has changed on the hub; fetching what is new"));
    }
  }
  fail(ErrorKind::io, repository, " keeps changing on the hub; try again later");
}

std::string hub_url(const std::string& repository, std::string_view revision, std::string_view file,
                    const HubSettings& settings) {
  return concat(settings.endpoint, '/', repository, "/resolve/", revision, '/', file);
}

}  // namespace lacuna
