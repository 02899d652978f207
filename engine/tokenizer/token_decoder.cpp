#include "engine/tokenizer/token_decoder.h"

#include <charconv>

#include "engine/tokenizer/byte_alphabet.h"
#include "engine/tokenizer/steps.h"

namespace lacuna {
namespace {

void replace_all(std::string& text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

void read_byte_token(std::string& spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling.back() != '>') return;
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return;
  spelling.assign(1, static_cast<char>(byte));
}

}  // namespace

TokenDecoder::TokenDecoder(const JsonField& stage) {
  if (!stage.present()) {
    steps_.push_back({Kind::separate});
    strips_leading_space_ = true;
  }
  bool is_fused = false;
  for (const JsonField& step : list_steps(stage, "decoders")) {
    const std::string& type = step["type"].string();
    const std::string from = step["pattern"]["String"].or_else(step["replacement"]).string("");
    if (type == "ByteLevel") {
      steps_.push_back({Kind::byte_level});
    } else if (type == "ByteFallback") {
      steps_.push_back({Kind::byte_fallback});
    } else if (type == "Fuse") {
      is_fused = true;
    } else if (type == "Replace" && !from.empty() &&
               step["content"].string().size() <= from.size()) {
      steps_.push_back({Kind::replace, from, step["content"].string()});
    } else if (type == "Metaspace" && !from.empty()) {
      steps_.push_back({Kind::replace, from, " "});
      strips_leading_space_ = step["prepend_scheme"].string("always") != "never" &&
                              step["add_prefix_space"].boolean(true);
    } else if (type == "Strip" && is_fused && step["content"].string() == " " &&
               step["stop"].number() == 0) {
      strips_leading_space_ = step["start"].count(0, 1) == 1;
    } else {
      refuse_step(step);
    }
  }
}

std::string TokenDecoder::decode(std::string spelling) const {
  for (const Step& step : steps_) {
    switch (step.kind) {
      case Kind::replace:
        replace_all(spelling, step.from, step.to);
        break;
      case Kind::byte_level:
        spelling = read_spelled_bytes(spelling).value_or(spelling);
        break;
      case Kind::byte_fallback:
        read_byte_token(spelling);
        break;
      case Kind::separate:
        spelling.insert(0, 1, ' ');
        break;
    }
  }
  return spelling;
}

}  // namespace lacuna
