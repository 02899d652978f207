// From the library's pieces to deltas, with the log-probabilities that a request wants.
#pragma once

#include "tools/mailbox.h"
#include "tools/server/request.h"

namespace lacuna {

/// About the length of one in a reply.
constexpr size_t kLogprobTextBytes = 96;

/// About the memory that a delta takes until it is sent, and as text.
size_t delta_bytes(const Delta& delta);

/// What a token with so many alternatives adds to that.
size_t logprob_bytes(size_t top_logprobs);

/// Takes what the request wants of a piece, whose logits do not last.
Delta describe_piece(const CompletionRequest& request, const Model& model, size_t choice,
                     const lacuna_piece& piece);

/// As OpenAI's chats and Ollama list a token. The last member is `top_logprobs`.
Json::Object describe_logprobs(const TokenLogprobs& logprobs, const Model& model);

}  // namespace lacuna
