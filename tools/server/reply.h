#pragma once

#include <string>

#include "formats/base/json.h"
#include "tools/server/request.h"

namespace lacuna {

/// Collects the pieces of an answer, and gives them as OpenAI's objects, whole or in chunks.
class Reply {
 public:
  Reply(const CompletionRequest& request, const Model& model, std::string model_name);

  void add(const lacuna_piece& piece);
  [[nodiscard]] bool has_news() const { return !text_.empty() || !logprobs_.empty(); }

  /// What was added since the last call. `end` is null before the last chunk.
  Json take(const lacuna_result* end);
  [[nodiscard]] Json usage_chunk(const lacuna_result& end) const;

 private:
  struct Logprob {
    lacuna_token token;
    double value;
  };
  struct Step {
    Logprob picked;
    std::vector<Logprob> top;
    size_t text_offset;
  };

  [[nodiscard]] Json envelope(Json::Array choices) const;
  [[nodiscard]] Json chat_logprobs() const;
  [[nodiscard]] Json completion_logprobs() const;

  const CompletionRequest& request_;
  const Model& model_;
  std::string model_name_;
  std::string id_;
  int64_t created_;
  bool is_first_ = true;
  size_t characters_ = 0;
  std::string text_;
  std::vector<Step> logprobs_;
};

}  // namespace lacuna
