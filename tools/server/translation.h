// The parts of OpenAI's chat request, for the APIs that translate theirs into it.
#pragma once

#include "formats/base/json_field.h"

namespace lacuna {

/// An object of those that are present.
Json members_of(const JsonField& json, std::initializer_list<const char*> keys);

/// The body without the API's own keys. What is left is honoured or refused as in a chat
/// completion.
Json members_but(const JsonField& json, std::initializer_list<std::string_view> keys);

/// For an API whose reply has no place for several choices, nor for log-probabilities.
void expect_one_plain_answer(const JsonField& json);

/// An item of `tools`, with the `description`, the `strict` and the schema of `tool`.
Json function_tool(const JsonField& tool, const std::string& name, const char* schema_key);

/// An item of a message's `tool_calls`.
Json function_call(const std::string& id, const std::string& name, Json arguments);

/// If the last message is the start of an answer, the model is to go on with that.
void continue_last_answer(Json& request);

}  // namespace lacuna
