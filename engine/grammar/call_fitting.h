// Makes a call valid where that takes only another spelling, and never makes it another call.
#pragma once

#include <span>

#include "engine/chat/answer_reader.h"

namespace lacuna {

struct ToolSchema {
  std::string name;
  std::string parameters;  ///< As JSON.
  bool is_strict;
};

/// Another spelling is "Living Room" for "living_room", "5" or 5.0 for 5, 10115 for "10115", one
/// value for a list of it, and null or "" for an argument that is left out. If `are_bare`, the
/// arguments had no quotes, so a string is first read as what it spells.
std::optional<CallJudge::Call> fit_call(std::span<const ToolSchema> tools, std::string_view name,
                                        const Json& arguments, bool are_bare);

}  // namespace lacuna
