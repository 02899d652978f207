#include "tools/hub/fetcher.h"

#include <algorithm>
#include <set>

#include "engine/tokenizer/tokenizer_config.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/file_kind.h"
#include "formats/base/os.h"
#include "formats/base/text_file.h"
#include "formats/gguf/reader.h"
#include "formats/safetensors/reader.h"
#include "tools/hub/cache.h"
#include "tools/hub/hash.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxAttempts = 3;

struct RepositoryMoved {};

/// Such as 1_Pooling/config.json. No other file of a model is in a folder.
bool is_known_in_folder(std::string_view file) {
  if (file == kToolTemplateFile) return true;
  return is_plain_name(take_until(file, '/')) && file == "config.json";
}

/// What Lacuna does not implement is no damage.
void expect_whole_gguf(Bytes file) try { read_gguf(file); } catch (const Error& error) {
  if (error.kind() != ErrorKind::unsupported) throw;
}

/// A hash cannot tell of a page that came without one, or with its own.
void expect_its_kind(const fs::path& name, const fs::path& path, bool has_hash) {
  const MappedFile file(path);
  if (name.extension() == ".safetensors") {
    read_safetensors(file.bytes());
  } else if (name.extension() == kGgufExtension) {
    if (!has_hash || !starts_with_gguf_magic(file.bytes())) expect_whole_gguf(file.bytes());
  } else if (!file.bytes().empty()) {
    refuse_foreign_file(file.bytes(), "text");
  }
  if (name.extension() == ".json" && !has_hash) Json::parse(read_text_file(path));
}

}  // namespace

Fetcher::Fetcher(const HubName& name, const HubSettings& settings, bool keeps_commit)
    : repository_(name.repository),
      gguf_file_(name.file),
      subfolder_(name.file.substr(0, name.file.rfind('/') + 1)),
      settings_(settings),
      folder_(name.file.empty() ? download_folder(repository_, settings)
                                : gguf_download(name, settings).parent_path()),
      earlier_(read_record(folder_)),
      commit_(earlier_ && keeps_commit ? earlier_->commit : "") {}

void Fetcher::run(const HubName& name, const HubSettings& settings,
                  const std::function<void(Fetcher&)>& choose) {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    try {
      Fetcher fetcher(name, settings, attempt == 0);
      choose(fetcher);
      fetcher.swap_in();
      if (!fetcher.has_unhashed_files_) return;
      return settings.reporter.warn(concat(settings.endpoint, " states no hash for some files of ",
                                           name.repository,
                                           ", so damage on the way may go unseen"));
    } catch (const RepositoryMoved&) {
      settings.reporter.note(
          concat(name.repository, " has changed on the hub; fetching what is new"));
    }
  }
  fail(ErrorKind::io, name.repository, " keeps changing on the hub; try again later");
}

bool Fetcher::fetch(const std::string& file) {
  if (!is_plain_name(file) && !is_known_in_folder(file)) {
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

const RecordedFile* Fetcher::find_recorded(const std::string& file) const {
  if (!earlier_ || earlier_->commit != commit_ || !earlier_->files.contains(file)) return nullptr;
  return &earlier_->files.at(file);
}

bool Fetcher::fetch_from_hub(const std::string& file) {
  const fs::path target = folder_ / file;
  for (int attempt = 1;; ++attempt) {
    // As huggingface_hub asks first, some mirrors state the commit and the hash only then.
    const HubReply stated = request(file, ask_about);
    if (stated.status == 404) return false;
    if (reuse(file, stated.hash)) return true;
    fs::create_directories(target.parent_path());
    HubReply reply = request(file, [&](const HubRequest& what) { return download(what, target); });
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

bool Fetcher::reuse(const std::string& file, const std::string& hash) {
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

std::string Fetcher::fault_of(const std::string& file, const HubReply& reply) const {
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

bool Fetcher::exists(const std::string& file) { return request(file, ask_about).status == 200; }

HubReply Fetcher::request(const std::string& file,
                          const std::function<HubReply(const HubRequest&)>& send) {
  const auto at = [&](std::string_view revision) {
    return send(hub_request(repository_, revision, subfolder_ + file, settings_));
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

void Fetcher::drop(const std::string& file) {
  files_.erase(file);
  fs::remove(partial_file(folder_ / file));
}

std::vector<fs::path> Fetcher::find_leftovers() const {
  const std::set<fs::path> extensions{".json",  ".txt",  ".safetensors", ".jinja",
                                      ".model", ".part", ".etag"};
  std::vector<fs::path> leftovers;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const fs::path& path = entry.path();
    if (files_.contains(path.filename().string()) ||
        (path.extension() == ".part" && files_.contains(path.stem().string()))) {
      continue;
    }
    if (extensions.contains(path.extension())) leftovers.push_back(path);
  }
  return leftovers;
}

bool Fetcher::changes_the_model(const DownloadRecord& record) const {
  if (earlier_ && earlier_->is_checked()) return earlier_->files != record.files;
  bool changes = false;
  for (const auto& [file, path] : files_) {
    const fs::path target = folder_ / file;
    if (!is_file(target)) {
      changes |= earlier_.has_value();
    } else if (path != target && RecordedFile::of(target) != record.files.at(file)) {
      reporter().warn(
          concat(target.string(), " was damaged, or has changed on the hub; it is replaced"));
      changes = true;
    }
  }
  return changes;
}

void Fetcher::swap_in() {
  DownloadRecord record{.commit = commit_};
  for (const auto& [file, path] : files_) record.files[file] = RecordedFile::of(path);
  if (gguf_file_.empty() && changes_the_model(record)) discard_conversions(repository_, settings_);
  fs::remove(record_file(folder_));
  for (const fs::path& path : find_leftovers()) fs::remove(path);
  for (const auto& [file, path] : files_) {
    if (path != folder_ / file && !os::replace_file(path, folder_ / file)) {
      fail(ErrorKind::io, (folder_ / file).string(), ": ", system_message(errno));
    }
    fs::remove(partial_file(folder_ / file));
  }
  write_record(record, folder_);
}

std::string Fetcher::advice_on_name() const {
  return "check the name" + suggest_model(text_of({repository_, "", gguf_file_}), settings_);
}

void Fetcher::fail_to_find(std::string_view file, std::string_view advice) const {
  fail(ErrorKind::io, repository_, ": ", settings_.endpoint, " has no ", subfolder_, file,
       " for it (HTTP 404); ", advice);
}

void Fetcher::fail_as_refused(const std::string& file, const HubReply& reply) const {
  const std::string_view on_access =
      settings_.token.empty() ? "for a gated or private model set HF_TOKEN"
                              : "see that your token is valid, and has access to this model";
  fail(ErrorKind::io, repository_, ": cannot download ", file, " from ", settings_.endpoint,
       " (HTTP ", reply.status, reply.complaint.empty() ? "" : ": " + quote(reply.complaint, 500),
       "); ", on_access, files_.empty() ? ", or " + advice_on_name() : "");
}

HubRequest hub_request(const std::string& repository, std::string_view revision,
                       std::string_view file, const HubSettings& settings) {
  return {concat(settings.endpoint, '/', repository, "/resolve/", revision, '/', file),
          settings.token, settings.reporter};
}

}  // namespace lacuna
