#pragma once

#include "engine/chat/chat_request.h"

namespace lacuna {

/// The request with its answer's JSON schema written into the last question, since a model that
/// does not know what is wanted fills a format with nonsense. Nothing if there is none to show.
std::optional<ChatRequest> show_schema(const ChatRequest& request);

}  // namespace lacuna
