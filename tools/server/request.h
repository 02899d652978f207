// The one request behind all the APIs. It is read from OpenAI's fields, into which each other API
// translates its own. These functions throw ApiError, or an Error that names a field.
#pragma once

#include "formats/base/json_field.h"
#include "tools/server/served_model.h"

namespace lacuna {

/// What becomes of a chat that is too long for the context.
enum class Overflow { refused, loses_oldest_turns };

/// A checked request, ready to generate.
struct CompletionRequest {
  bool is_chat;
  std::vector<lacuna_token> prompt = {};
  GenerateOptions options = {};
  size_t choices = 1;
  bool is_streamed = false;
  bool streams_usage = false;
  bool streams_progress = false;
  std::optional<size_t> top_logprobs = std::nullopt;  ///< Set if log-probabilities are wanted.
  std::string cache_salt = {};
  size_t dropped_messages = 0;
};

/// It adds the model's and the server's defaults to `body`.
CompletionRequest read_chat(Json& body, const ServedModel& served,
                            Overflow overflow = Overflow::refused);
CompletionRequest read_completion(const JsonField& json, const ServedModel& served);

// For an API that makes the prompt itself.
CompletionRequest read_settings(const JsonField& json, const ServedModel& served, bool is_chat);
void read_text_constraint(const JsonField& json, const Model& model, GenerateOptions& options);
void expect_fitting_prompt(const CompletionRequest& request, size_t context, const char* key);

/// The log-probabilities that a whole reply of several choices may have to hold, in tokens.
size_t foreseen_tokens(const CompletionRequest& request, size_t context);

}  // namespace lacuna
