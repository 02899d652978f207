#pragma once

#include <array>
#include <map>
#include <mutex>

#include "tools/server/registry.h"

namespace lacuna {

/// What the log and the metrics keep of a request. None of it is the client's text.
struct CallRecord {
  void note(const ApiError& error) {
    status = error.status();
    if (status == 500) fault = error.message();
  }

  std::string_view route = "other";  ///< As the table of routes has it.
  std::string model = {};
  int status = 200;        ///< Or that of the error with which a stream has ended.
  std::string fault = {};  ///< The message of a 500, which is about the server and its files.
  double seconds = 0;
  double load_seconds = 0;  ///< Of those, the wait for its model.
  size_t dropped_messages = 0;
  lacuna_result usage = LACUNA_RESULT_INIT;  ///< Of all its choices or inputs.
};

/// Any thread may use it.
class Metrics {
 public:
  void count(const CallRecord& record);
  /// In Prometheus' text format.
  [[nodiscard]] std::string text(const Registry& registry, size_t admitted_requests) const;

 private:
  static constexpr std::array kBucketSeconds{0.01, 0.1,  0.5,  1.0,  2.5,
                                             5.0,  10.0, 30.0, 60.0, 300.0};

  struct RouteTally {
    std::map<int, uint64_t> statuses;
    std::array<uint64_t, kBucketSeconds.size()> buckets{};
    uint64_t count = 0;
    double seconds = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::string_view, RouteTally> routes_;
  std::map<std::string, std::array<double, 5>> models_;  ///< In the order of kUsageCounters.
};

}  // namespace lacuna
