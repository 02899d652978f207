#pragma once

#include "engine/chat/jinja/syntax.h"

namespace lacuna::jinja {

/// A step is one node of the tree, or 64 bytes that it makes or searches.
constexpr uint64_t kMaxSteps = 10'000'000;

MarkedText render(const Node& body, Value::Names variables, uint64_t max_steps = kMaxSteps);

}  // namespace lacuna::jinja
