// A sequence as bytes. docs/format.md has their layout.
#pragma once

#include <functional>

#include "engine/cache/sequence.h"
#include "formats/base/bytes.h"

namespace lacuna {

/// What a saved session knows of its model.
struct SessionModel {
  /// As a session of that version has it.
  std::function<uint64_t(uint32_t version)> fingerprint;
  /// Keys that were rotated by LongRoPE's long factors are of no use with the short ones.
  bool has_long_factors;
  const Kernels& kernels;
};

/// `allocate` gives memory of the size that it is asked for. The sequence has no pending token.
void save_session(const Sequence& sequence, const SessionModel& model,
                  const std::function<uint8_t*(size_t)>& allocate);

/// Changes nothing if it throws. If the saved cache is of no use here, the tokens are left pending.
void restore_session(Sequence& sequence, const SessionModel& model, Bytes state);

}  // namespace lacuna
