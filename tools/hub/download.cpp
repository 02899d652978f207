#include "tools/hub/download.h"

#include <curl/curl.h>
#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>
#include <thread>

#include "formats/base/descriptor.h"
#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "tools/cli/terminal.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFailuresInARow = 4;
constexpr std::chrono::milliseconds kFirstPause{500};

/// One request, which appends to the partial file if the server still has the same version of it.
class Transfer {
 public:
  explicit Transfer(const Download& request)
      : request_(request),
        part_(request.target.string() + ".part"),
        version_(request.target.string() + ".etag"),
        file_(::open(part_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    check_file(file_.is_open());
    if (!curl_) fail(ErrorKind::io, "cannot start libcurl");
    if (is_file(version_)) had_ = fs::file_size(part_);
    configure();
  }

  /// The HTTP status, or 0 if the transfer broke.
  long run() {
    code_ = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    if (code_ != CURLE_OK) return 0;
    if (status() == 200 && !progress_) start_body();
    if (status() == 416) fs::remove(version_);
    if (status() != 200 && status() != 206) return status();
    check_file(::fsync(file_.number()) == 0);
    fs::rename(part_, request_.target);
    fs::remove(version_);
    return 200;
  }

  [[nodiscard]] bool has_advanced() const { return fs::file_size(part_) > had_ && had_ != 0; }
  [[nodiscard]] bool is_hopeless() const {
    return code_ == CURLE_PEER_FAILED_VERIFICATION || code_ == CURLE_SSL_CACERT_BADFILE ||
           code_ == CURLE_UNSUPPORTED_PROTOCOL || code_ == CURLE_URL_MALFORMAT;
  }
  [[nodiscard]] std::string problem() const {
    if (code_ == CURLE_OK) return concat("HTTP status ", status());
    return message_[0] != '\0' ? message_.data() : curl_easy_strerror(code_);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  void configure() {
    set(CURLOPT_URL, request_.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "lacuna/" LACUNA_VERSION);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_CONNECTTIMEOUT, 10L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 30L);
    set(CURLOPT_ERRORBUFFER, message_.data());
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
    // libcurl reads the proxy variables itself, but not these. The last that is set wins.
    for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      const char* path = std::getenv(name);
      if (path != nullptr && *path != '\0') set(CURLOPT_CAINFO, path);
    }
    if (const char* path = std::getenv("SSL_CERT_DIR")) set(CURLOPT_CAPATH, path);
    if (!request_.token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request_.token.c_str());
    }
    if (had_ == 0) return;
    set(CURLOPT_RANGE, concat(had_, '-').c_str());
    headers_.reset(curl_slist_append(nullptr, ("If-Range: " + read_text_file(version_)).c_str()));
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  [[nodiscard]] long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  [[nodiscard]] std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK
               ? found->value
               : "";
  }

  void start_body() {
    if (status() == 206 && !header("Content-Range").starts_with(concat("bytes ", had_, '-'))) {
      fs::remove(version_);
      fail(ErrorKind::io, request_.url, ": the server sent the wrong part of the file; try again");
    }
    if (status() == 200) {
      check_file(::ftruncate(file_.number(), 0) == 0);
      std::ofstream(version_) << header("ETag");
    }
    curl_off_t rest = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &rest);
    progress_.emplace(request_.target.filename().string(), static_cast<double>(rest));
  }

  static size_t receive(char* data, size_t /*one*/, size_t size, void* context) noexcept {
    auto& self = *static_cast<Transfer*>(context);
    try {
      if (self.status() != 200 && self.status() != 206) return size;
      if (!self.progress_) self.start_body();
      for (size_t done = 0; done < size;) {
        const ssize_t count = ::write(self.file_.number(), data + done, size - done);
        self.check_file(count > 0);
        done += static_cast<size_t>(count);
      }
      if (self.progress_) self.progress_->advance(static_cast<double>(size));
      return size;
    } catch (...) {
      self.failure_ = std::current_exception();
      return 0;
    }
  }

  void check_file(bool succeeded) const {
    if (!succeeded) fail(ErrorKind::io, part_.string(), ": ", system_message(errno));
  }

  const Download& request_;
  fs::path part_;
  fs::path version_;
  Descriptor file_;
  uint64_t had_ = 0;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  CURLcode code_ = CURLE_OK;
  std::optional<ProgressBar> progress_;
  std::exception_ptr failure_;
};

}  // namespace

long download(const Download& request) {
  const fs::path part = request.target.string() + ".part";
  const auto drop_if_empty = [&part] {
    if (fs::file_size(part) == 0) fs::remove(part);
  };
  for (int failures = 0;;) {
    Transfer transfer(request);
    const long status = transfer.run();
    if (status == 200) return status;
    if (status / 100 == 4 && status != 408 && status != 416 && status != 429) {
      drop_if_empty();
      return status;
    }
    failures = transfer.has_advanced() ? 1 : failures + 1;
    if (failures == kMaxFailuresInARow || transfer.is_hopeless()) {
      drop_if_empty();
      fail(ErrorKind::io, "cannot download ", request.url, ": ", transfer.problem(),
           "; check the connection and run the command again, and it will resume");
    }
    std::this_thread::sleep_for(kFirstPause * (1 << (failures - 1)));
  }
}

}  // namespace lacuna
