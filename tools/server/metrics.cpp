#include "tools/server/metrics.h"

#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr std::pair<const char*, const char*> kUsageCounters[] = {
    {"prompt_tokens_total", "Tokens of prompts, with those that came from a cache."},
    {"cached_tokens_total", "Tokens of prompts that came from a cache."},
    {"generated_tokens_total", "Tokens of answers."},
    {"prompt_seconds_total", "Time that requests spent on their prompts."},
    {"generation_seconds_total", "Time that requests spent on their answers."}};

std::string label_of(const char* name, std::string_view value) {
  std::string text = concat(name, "=\"");
  for (const char byte : value) {
    if (byte == '\\' || byte == '"' || byte == '\n') text += '\\';
    text += byte == '\n' ? 'n' : byte;
  }
  return text + '"';
}

class Exposition {
 public:
  void begin(const char* name, const char* type, const char* help) {
    name_ = concat("lacuna_", name);
    text_ += concat("# HELP ", name_, ' ', help, "\n# TYPE ", name_, ' ', type, '\n');
  }

  template <class Number>
  void add(Number value, const std::string& labels = "", const char* suffix = "") {
    text_ += concat(name_, suffix, labels.empty() ? "" : '{' + labels + '}', ' ', value, '\n');
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

void add_gauges(Exposition& out, const Registry& registry, size_t admitted_requests) {
  out.begin("requests_active", "gauge", "Requests for a model that run or wait.");
  out.add(admitted_requests);
  out.begin("model_loads_total", "counter", "Times that a model was loaded.");
  out.add(registry.load_count());
  out.begin("model_bytes", "gauge", "The weights and the caches of each model that is loaded.");
  for (const Registry::Loaded& model : registry.loaded()) {
    out.add(model.bytes, label_of("model", model.offer.name));
  }
  const lacuna_runtime_info runtime = registry.runtime_info();
  out.begin("memory_budget_bytes", "gauge", "The memory that the models may take together.");
  out.add(runtime.memory_budget);
  out.begin("memory_taken_bytes", "gauge", "The memory that they have reserved or borrowed.");
  out.add(runtime.memory_taken);
}

}  // namespace

void Metrics::count(const CallRecord& record) {
  const std::lock_guard lock(mutex_);
  RouteTally& route = routes_[record.route];
  ++route.statuses[record.status];
  ++route.count;
  route.seconds += record.seconds;
  for (size_t i = 0; i < kBucketSeconds.size(); ++i) {
    if (record.seconds <= kBucketSeconds[i]) ++route.buckets[i];
  }
  if (record.model.empty()) return;
  const lacuna_result& usage = record.usage;
  const std::array amounts{
      static_cast<double>(usage.prompt_tokens), static_cast<double>(usage.cached_tokens),
      static_cast<double>(usage.generated_tokens), usage.prompt_seconds, usage.generation_seconds};
  auto& totals = models_[record.model];
  for (size_t i = 0; i < totals.size(); ++i) totals[i] += amounts[i];
}

std::string Metrics::text(const Registry& registry, size_t admitted_requests) const {
  Exposition out;
  add_gauges(out, registry, admitted_requests);
  const std::lock_guard lock(mutex_);
  out.begin("requests_total", "counter", "Requests that have ended.");
  for (const auto& [route, tally] : routes_) {
    for (const auto& [status, count] : tally.statuses) {
      out.add(count, label_of("route", route) + ',' + label_of("status", concat(status)));
    }
  }
  out.begin("request_duration_seconds", "histogram", "From a request's head to its reply's end.");
  for (const auto& [route, tally] : routes_) {
    const std::string label = label_of("route", route);
    for (size_t i = 0; i < kBucketSeconds.size(); ++i) {
      out.add(tally.buckets[i], label + ',' + label_of("le", concat(kBucketSeconds[i])), "_bucket");
    }
    out.add(tally.count, label + ',' + label_of("le", "+Inf"), "_bucket");
    out.add(tally.seconds, label, "_sum");
    out.add(tally.count, label, "_count");
  }
  for (size_t i = 0; i < std::size(kUsageCounters); ++i) {
    out.begin(kUsageCounters[i].first, "counter", kUsageCounters[i].second);
    for (const auto& [model, totals] : models_) out.add(totals[i], label_of("model", model));
  }
  return out.text();
}

}  // namespace lacuna
