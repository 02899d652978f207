#include "tools/server/intake.h"

#include <future>

#include "formats/base/error.h"
#include "tools/server/api_error.h"
#include "tools/server/connection.h"

namespace lacuna {
namespace {

constexpr size_t kSmallBodyBytes = size_t{64} << 10;
/// About how many times its size a body takes besides while it is read.
constexpr size_t kReadingFactor = 7;

[[noreturn]] void refuse_large_body() {
  throw ApiError(413, concat("the body is over the limit of ", kMaxBodyBytes, " bytes"));
}

}  // namespace

void Intake::take(const httplib::Request& request, const httplib::ContentReader& reader,
                  const std::function<void(std::string_view)>& read) {
  const uint64_t length =
      std::strtoull(request.get_header_value("Content-Length").c_str(), nullptr, 10);
  if (length > kMaxBodyBytes) refuse_large_body();
  MemoryBudget::Lease lease(budget_);
  std::string body;
  const auto receive = [&](const char* data, size_t size) {
    if (body.size() + size > kMaxBodyBytes) refuse_large_body();
    lease.cover(body.size() + size);
    body.append(data, size);
    return true;
  };
  const bool has_body = length != 0 || request.has_header("Transfer-Encoding");
  if (has_body && !reader(receive)) throw ApiError(400, "the body is incomplete");
  const bool is_large = body.size() > kSmallBodyBytes;
  const std::lock_guard turn(is_large ? large_turn_ : small_turn_);
  MemoryBudget::Lease reading(budget_);  // It ends before the next body's turn.
  if (is_large) reading.cover(std::min(kReadingFactor * body.size(), budget_.capacity() / 2));
  // Templates and schemas nest deeper than a connection's stack allows.
  std::async(std::launch::async, [&] { read(body); }).get();
}

}  // namespace lacuna
