#pragma once

#include <lacuna/lacuna.hpp>

#include "formats/base/error.h"
#include "tools/cli/terminal.h"

namespace lacuna {

/// What follows an answer, on stderr.
inline std::string speed_line(const Answer& answer, const Session& session, bool has_draft) {
  const auto rate = [](size_t tokens, double seconds) {
    return concat(" at ", fixed(static_cast<double>(tokens) / seconds, 1), " tokens/s");
  };
  const size_t read = answer.prompt_tokens - answer.cached_tokens;
  // The first token of the answer comes with the prompt.
  const size_t steps = answer.generated_tokens - std::min<size_t>(answer.generated_tokens, 1);
  const lacuna_session_info info = session.info();
  return concat("[read ", read, rate(read, answer.prompt_seconds), ", wrote ",
                answer.generated_tokens, steps == 0 ? "" : rate(steps, answer.generation_seconds),
                has_draft ? concat(", ", answer.guessed_tokens, " of them drafted") : "", "; ",
                info.isa, ", ", info.threads, info.threads == 1 ? " thread" : " threads",
                ", context ", info.context, ']');
}

}  // namespace lacuna
