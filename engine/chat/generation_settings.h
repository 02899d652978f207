// The settings of a generation as JSON has them, in generation_config.json and in requests.
#pragma once

#include "formats/base/error.h"
#include "formats/base/json_field.h"

namespace lacuna {

struct NumberRange {
  const char* name;
  double lowest;
  double highest;
};

constexpr NumberRange kTemperatureRange{"temperature", 0, 1000};
constexpr NumberRange kLogitBiasRange{"logit_bias", -100, 100};
constexpr NumberRange kTopPRange{"top_p", 0, 1};
constexpr NumberRange kMinPRange{"min_p", 0, 1};
constexpr NumberRange kRepetitionPenaltyRange{"repetition_penalty", 0.01, 100};
constexpr NumberRange kPresencePenaltyRange{"presence_penalty", -2, 2};
constexpr NumberRange kFrequencyPenaltyRange{"frequency_penalty", -2, 2};

constexpr size_t kMaxStopStrings = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr size_t kMaxStopTokens = 256;

/// Other engines write -1 for none.
inline int32_t read_top_k(const JsonField& field) {
  return field.number() < 0 ? 0 : static_cast<int32_t>(field.count(0, INT32_MAX));
}

/// One string, or a list of them.
inline std::vector<std::string> read_stop_strings(const JsonField& field) {
  std::vector<std::string> strings;
  for (const JsonField& stop : field.one_or_more(kMaxStopStrings)) {
    if (stop.string().size() > kMaxStopBytes || stop.string().find('\0') != std::string::npos) {
      stop.reject(concat("at most ", kMaxStopBytes, " bytes, none of them zero"));
    }
    if (!stop.string().empty()) strings.push_back(stop.string());
  }
  return strings;
}

}  // namespace lacuna
