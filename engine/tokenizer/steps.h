#pragma once

// The stages of tokenizer.json are each null, one step, or a Sequence of steps.

#include <vector>

#include "formats/base/error.h"
#include "formats/base/json_field.h"

namespace lacuna {

/// The steps of a stage, in order. `list_key` is where its Sequence keeps them.
inline std::vector<JsonField> list_steps(const JsonField& stage, std::string_view list_key) {
  constexpr size_t kMaxSteps = 8;
  if (!stage.present()) return {};
  if (stage["type"].string() != "Sequence") return {stage};
  std::vector<JsonField> steps;
  for (const JsonField& item : stage[list_key].items(kMaxSteps)) {
    for (JsonField& step : list_steps(item, list_key)) steps.push_back(std::move(step));
  }
  if (steps.size() > kMaxSteps) stage.reject(concat("at most ", kMaxSteps, " steps"));
  return steps;
}

[[noreturn]] inline void refuse_step(const JsonField& step) {
  fail(ErrorKind::unsupported, step.path(), ": the step ", quote(step["type"].string()),
       " is not implemented");
}

}  // namespace lacuna
