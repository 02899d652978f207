// OpenAI's chat messages, as requests and saved chats have them.
#pragma once

#include <lacuna/lacuna.hpp>

#include "formats/base/json_field.h"

namespace lacuna {

constexpr size_t kMaxMessageParts = 4096;

inline Message read_message(const JsonField& message) {
  const std::string& role = message["role"].string();
  if (role != "system" && role != "developer" && role != "user" && role != "assistant" &&
      role != "tool") {
    message["role"].reject("system, developer, user, assistant or tool");
  }
  Message result{role == "developer" ? "system" : role, ""};
  const JsonField content = message["content"];
  if (!content.is<Json::Array>()) {
    result.content = role == "assistant" ? content.string("") : content.string();
    return result;
  }
  for (const JsonField& part : content.items(kMaxMessageParts)) {
    if (part["type"].string() != "text") part["type"].reject("\"text\"");
    result.content += part["text"].string();
  }
  return result;
}

}  // namespace lacuna
