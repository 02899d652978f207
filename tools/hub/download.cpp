#include "tools/hub/download.h"

#include <curl/curl.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>
#include <thread>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/text_file.h"
#include "tools/hub/hash.h"
#include "tools/time_scale.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFailuresInARow = 4;
constexpr std::chrono::milliseconds kFirstPause{500};
constexpr int kMaxRequestedWaits = 8;
constexpr int64_t kLongestWaitSeconds = 600;  // The hub counts requests over five minutes.

/// One request, with the redirects that follow it. As it stands, it asks for the headers.
class Exchange {
 public:
  explicit Exchange(const HubRequest& request) {
    if (!curl_) fail(ErrorKind::io, "cannot start libcurl");
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_NOBODY, 1L);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "lacuna/" LACUNA_VERSION);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_CONNECTTIMEOUT, 10L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 30L);
    set(CURLOPT_ERRORBUFFER, message_.data());
    // libcurl reads the proxy variables itself, but not these. The last that is set wins.
    for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      const char* path = std::getenv(name);
      if (path != nullptr && *path != '\0') set(CURLOPT_CAINFO, path);
    }
    if (const char* path = std::getenv("SSL_CERT_DIR")) set(CURLOPT_CAPATH, path);
    if (!request.token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  template <class Value>
  [[nodiscard]] Value get(CURLINFO what) const {
    Value value = 0;
    curl_easy_getinfo(curl_.get(), what, &value);
    return value;
  }

  /// The HTTP status, or 0 if the exchange broke.
  long run() {
    code_ = curl_easy_perform(curl_.get());
    return code_ == CURLE_OK ? status() : 0;
  }

  [[nodiscard]] long status() const { return get<long>(CURLINFO_RESPONSE_CODE); }

  /// Of the last answer, or of that to the request of the given number.
  [[nodiscard]] std::string header(const char* name, int hop = -1) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, hop, &found) == CURLHE_OK
               ? found->value
               : "";
  }

  [[nodiscard]] HubReply reply() const {
    HubReply reply{.status = status() == 206 ? 200 : status(),
                   .complaint = header("X-Error-Message")};
    const auto redirects = static_cast<int>(get<long>(CURLINFO_REDIRECT_COUNT));
    std::string tag;
    for (int hop = 0; hop <= redirects; ++hop) {
      if (reply.commit.empty()) reply.commit = header("X-Repo-Commit", hop);
      if (tag.empty()) tag = header("X-Linked-Etag", hop);
      // The storage that the hub redirects to has tags of its own, which look like hashes.
      const bool is_hub = redirects == 0 || !header("X-Repo-Commit", hop).empty();
      if (tag.empty() && is_hub && hop == redirects) tag = header("ETag", hop);
    }
    if (tag.starts_with("W/")) tag.erase(0, 2);
    std::erase(tag, '"');
    if (is_hub_hash(lower_case(tag))) reply.hash = lower_case(tag);
    return reply;
  }

  /// In seconds; 0 if the server asks for none.
  [[nodiscard]] int64_t requested_wait() const {
    if (status() != 429 && status() != 503) return 0;
    auto seconds = get<curl_off_t>(CURLINFO_RETRY_AFTER);
    const std::string limit = header("RateLimit");  // "resolvers";r=0;t=55
    for (std::string_view rest = limit; seconds <= 0 && status() == 429 && !rest.empty();) {
      const std::string_view part = trimmed(take_until(rest, ';'));
      if (part.starts_with("t=")) std::from_chars(&part[1] + 1, &part.back() + 1, seconds);
    }
    return std::max<int64_t>(seconds, 0);
  }

  [[nodiscard]] bool is_hopeless() const {
    return code_ == CURLE_PEER_FAILED_VERIFICATION || code_ == CURLE_SSL_CACERT_BADFILE ||
           code_ == CURLE_UNSUPPORTED_PROTOCOL || code_ == CURLE_URL_MALFORMAT;
  }

  [[nodiscard]] std::string problem() const {
    if (code_ != CURLE_OK) return message_[0] != '\0' ? message_.data() : curl_easy_strerror(code_);
    const std::string complaint = header("X-Error-Message");
    return concat("HTTP status ", status(), complaint.empty() ? "" : ", " + quote(complaint, 500));
  }

 private:
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  CURLcode code_ = CURLE_OK;
};

/// Makes an exchange append to the partial file, if the server still has the same version of it.
class Transfer {
 public:
  Transfer(Exchange& exchange, const fs::path& target, const Reporter& reporter)
      : exchange_(exchange),
        reporter_(reporter),
        name_(target.filename().string()),
        part_(partial_file(target)),
        version_(version_file(target)),
        file_(os::open_file(part_, os::Access::append)) {
    check_file(file_.is_open());
    exchange.set(CURLOPT_HTTPGET, 1L);
    exchange.set(CURLOPT_WRITEDATA, this);
    exchange.set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
    if (is_file(version_)) had_ = size();
    if (had_ == 0) return;
    exchange.set(CURLOPT_RANGE, concat(had_, '-').c_str());
    headers_.reset(curl_slist_append(nullptr, ("If-Range: " + read_text_file(version_)).c_str()));
    exchange.set(CURLOPT_HTTPHEADER, headers_.get());
  }

  /// The HTTP status, or 0 if the transfer broke.
  long run() {
    const long status = exchange_.run();
    if (failure_) std::rethrow_exception(failure_);
    if (status == 200 && !progress_) start_body();
    if (status == 416) fs::remove(version_);
    if (status == 200 || status == 206) {
      check_file(os::sync(file_));
      fs::remove(version_);
      return 200;
    }
    has_advanced_ = had_ != 0 && size() > had_;
    if (size() == 0) {
      fs::remove(part_);
      fs::remove(version_);
    }
    return status;
  }

  [[nodiscard]] bool has_advanced() const { return has_advanced_; }

 private:
  /// Asked by its name, Windows tells an open file's size of some time ago.
  [[nodiscard]] uint64_t size() const {
    const std::optional<os::FileStatus> status = os::status_of(file_);
    check_file(status.has_value());
    return status ? status->size : 0;
  }

  void start_body() {
    if (exchange_.status() == 200) {
      fs::resize_file(part_, 0);
      std::ofstream(version_) << exchange_.header("ETag");
    } else if (!exchange_.header("Content-Range").starts_with(concat("bytes ", had_, '-'))) {
      fs::remove(version_);
      fail(ErrorKind::io, name_, ": the server sent the wrong part of the file; try again");
    }
    progress_ = reporter_.start(
        name_, static_cast<double>(exchange_.get<curl_off_t>(CURLINFO_CONTENT_LENGTH_DOWNLOAD_T)));
  }

  static size_t receive(char* data, size_t /*one*/, size_t size, void* context) noexcept {
    auto& self = *static_cast<Transfer*>(context);
    try {
      if (self.exchange_.status() != 200 && self.exchange_.status() != 206) return size;
      if (!self.progress_) self.start_body();
      self.check_file(os::write_all(self.file_, as_bytes({data, size})));
      self.progress_->advance(static_cast<double>(size));
      return size;
    } catch (...) {
      self.failure_ = std::current_exception();
      return 0;
    }
  }

  void check_file(bool succeeded) const {
    if (!succeeded) fail(ErrorKind::io, part_.string(), ": ", system_message(errno));
  }

  Exchange& exchange_;
  const Reporter& reporter_;
  std::string name_;
  fs::path part_;
  fs::path version_;
  Descriptor file_;
  uint64_t had_ = 0;
  bool has_advanced_ = false;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<Progress> progress_;
  std::exception_ptr failure_;
};

bool may_pass(long status) {
  return status == 0 || status == 408 || status == 416 || status == 429 ||
         (status >= 500 && status != 501);
}

/// Without a target, asks for the headers.
HubReply keep_trying(const HubRequest& request, const fs::path* target) {
  for (int failures = 0, waits = 0;;) {
    Exchange exchange(request);
    std::optional<Transfer> transfer;
    if (target != nullptr) transfer.emplace(exchange, *target, request.reporter);
    if (!may_pass(transfer ? transfer->run() : exchange.run())) return exchange.reply();
    if (transfer && transfer->has_advanced()) failures = 0;
    const auto give_up = [&](const auto&... advice) {
      fail(ErrorKind::io, "cannot download ", request.url, ": ", exchange.problem(), "; ",
           advice..., " and run the command again, and it will resume");
    };
    if (const int64_t seconds = exchange.requested_wait()) {
      if (seconds > kLongestWaitSeconds || ++waits > kMaxRequestedWaits) {
        give_up("wait ", seconds, " s, as the server asks,");
      }
      request.reporter.note(
          concat("Waiting for ", seconds, " s, as the server asks (", exchange.problem(), ')'));
      std::this_thread::sleep_for(scaled(std::chrono::seconds(seconds)));
      continue;
    }
    if (++failures == kMaxFailuresInARow || exchange.is_hopeless()) {
      give_up(exchange.status() >= 429 ? "wait a little" : "check the connection");
    }
    std::this_thread::sleep_for(scaled(kFirstPause * (1 << (failures - 1))));
  }
}

/// If both fail, the refusal of the token is the one to report.
HubReply with_or_without_token(const HubRequest& request,
                               const std::function<HubReply(const HubRequest&)>& send) {
  HubReply reply = send(request);
  if (reply.status != 401 || request.token.empty()) return reply;
  HubReply anonymous = send({request.url, "", request.reporter});
  return anonymous.status == 401 || anonymous.status == 403 ? reply : anonymous;
}

size_t append_text(char* data, size_t /*one*/, size_t size, void* context) noexcept try {
  constexpr size_t kMaxTextBytes = size_t{16} << 20;
  std::string& text = static_cast<std::string*>(context)->append(data, size);
  return text.size() <= kMaxTextBytes ? size : 0;
} catch (const std::bad_alloc&) {
  return 0;
}

}  // namespace

long ask_once(const HubRequest& request) {
  const auto send = [](const HubRequest& what) {
    Exchange exchange(what);
    exchange.set(CURLOPT_TIMEOUT, 5L);
    const long status = exchange.run();
    return HubReply{may_pass(status) ? 0 : status};
  };
  return with_or_without_token(request, send).status;
}

std::string ask_for_text(const HubRequest& request) {
  std::string text;
  const auto send = [&text](const HubRequest& what) {
    text.clear();
    Exchange exchange(what);
    exchange.set(CURLOPT_HTTPGET, 1L);
    exchange.set(CURLOPT_WRITEDATA, &text);
    exchange.set(CURLOPT_WRITEFUNCTION, &append_text);
    return HubReply{exchange.run()};
  };
  return with_or_without_token(request, send).status == 200 ? text : "";
}

HubReply ask_about(const HubRequest& request) {
  return with_or_without_token(request, [](auto& what) { return keep_trying(what, nullptr); });
}

HubReply download(const HubRequest& request, const fs::path& target) {
  return with_or_without_token(request, [&](auto& what) { return keep_trying(what, &target); });
}

}  // namespace lacuna
