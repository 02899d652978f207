// Many templates pass over a message in silence, such as a second one of the system.
#pragma once

#include "engine/chat/chat_template.h"

namespace lacuna {

/// Renders a conversation so that the text of each message reaches the model. What the template
/// would drop joins a message that it keeps. Throws if there is none.
MarkedText render_whole_chat(const ChatTemplate& chat_template,
                             std::span<const ChatMessage> messages, const RenderOptions& options);

}  // namespace lacuna
