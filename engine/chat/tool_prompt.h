#pragma once

#include "engine/chat/answer_formats.h"
#include "engine/chat/chat_request.h"

namespace lacuna {

/// What a model's chat template does about tools.
struct ToolSupport {
  const ToolFormat* format = &described_tool_format();
  bool shows_tools = false;
  bool shows_calls = false;
  bool shows_system_turn = false;
};

/// Finds it out by rendering samples.
ToolSupport find_tool_support(std::string_view source, const ChatTemplate& chat_template);

/// Renders a request. What its template leaves out about tools is written into the messages.
MarkedText render_request(const ChatRequest& request, const ChatTemplate& chat_template,
                          const ToolSupport& support);

}  // namespace lacuna
