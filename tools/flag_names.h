#pragma once

#include <string>
#include <string_view>

namespace lacuna {

/// The library's messages name its own options, in backticks. This names the program's flags.
inline std::string with_flag_names(std::string message) {
  constexpr std::pair<std::string_view, std::string_view> kFlags[] = {
      {"`adapter_path`", "--adapter"},
      {"`calibration`", "--calibration"},
      {"`calibration_tokens`", "--calibration-tokens"},
      {"`config_path`", "--config"},
      {"`context`", "--context"},
      {"`decode_threads`", "--decode-threads"},
      {"`dtype`", "--dtype"},
      {"`memory`", "--memory"},
      {"`size`", "--size"},
      {"`threads`", "--threads"},
      {"`tokenizer_path`", "--tokenizer"}};
  for (const auto& [option, flag] : kFlags) {
    const size_t at = message.rfind(option);
    if (at != std::string::npos) message.replace(at, option.size(), flag);
  }
  return message;
}

}  // namespace lacuna
