#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <lacuna/lacuna.hpp>

namespace lacuna {

enum class Endpoint { chat, completions };

/// A checked request, ready to generate.
struct CompletionRequest {
  Endpoint endpoint;
  std::vector<lacuna_token> prompt = {};
  GenerateOptions options = {};
  size_t choices = 1;
  bool is_streamed = false;
  bool streams_usage = false;
  bool streams_progress = false;
  std::optional<size_t> top_logprobs = std::nullopt;  ///< Set if log-probabilities are wanted.
  std::string cache_salt = {};
};

/// The log-probabilities that a whole reply of several choices may have to hold, in tokens.
size_t foreseen_tokens(const CompletionRequest& request, size_t context);

/// What requests are read against.
struct ServedModel {
  ServedModel(const Model& served, std::string model_name, size_t tokens);

  const Model& model;
  std::string name;
  size_t context;
  GenerateOptions chat_defaults;
  GenerateOptions completion_defaults;
};

/// `client` tells apart those who may share no cache. Throws ApiError.
CompletionRequest read_request(Endpoint endpoint, std::string_view body, std::string_view client,
                               const ServedModel& served);

}  // namespace lacuna
