#pragma once

#include "engine/chat/chat_template.h"
#include "engine/chat/request_fields.h"

namespace lacuna {

struct Tool {
  std::string name;
  JsonField parameters;
  bool is_strict;
};

enum class ToolChoice { none, automatic, required };

/// What an answer must be like.
struct AnswerRules {
  std::optional<ConstraintField> constraint = std::nullopt;
  std::vector<Tool> tools = {};  ///< Those that `tool_choice` allows.
  ToolChoice tool_choice = ToolChoice::automatic;
  bool allows_several_calls = true;
  size_t thinking_budget = SIZE_MAX;  ///< In tokens.

  /// Whether the answer may be any words.
  [[nodiscard]] bool is_free() const { return !constraint && tool_choice != ToolChoice::required; }
};

/// The part of OpenAI's chat request that decides the prompt and the constraint on the answer. It
/// points into the JSON.
struct ChatRequest {
  std::vector<ChatMessage> messages;
  RenderOptions render;
  Json::Array shown_tools;
  AnswerRules answer;
};

/// An error's message starts with the field's path.
ChatRequest read_chat_request(const JsonField& json);

/// Whether a request switches thinking on or off, or bounds it, in any of the ways that there are.
bool mentions_thinking(const JsonField& json);

}  // namespace lacuna
