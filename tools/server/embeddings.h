// The request and the reply of /v1/embeddings.
#pragma once

#include "tools/server/reply.h"

namespace lacuna {

/// A checked request, ready to embed.
struct EmbeddingsRequest {
  std::vector<std::vector<lacuna_token>> inputs;
  size_t dimensions = 0;
  std::optional<std::string> prompt_name;
  bool is_base64 = false;
  bool may_be_cut = false;
  std::string cache_salt;

  /// They point into this.
  [[nodiscard]] EmbedOptions options() const;
  [[nodiscard]] size_t token_count() const;
  /// About the length of the reply's text.
  [[nodiscard]] size_t reply_bytes() const;
};

/// `client` is as for `read_request`. Throws ApiError.
EmbeddingsRequest read_embeddings_request(std::string_view body, std::string_view client,
                                          const ServedModel& served);

/// Collects the embeddings of a request, and gives them as OpenAI's list.
class EmbeddingsReply {
 public:
  explicit EmbeddingsReply(const EmbeddingsRequest& request)
      : request_(request), embeddings_(request.inputs.size()) {}

  void add(const Delta& delta);
  [[nodiscard]] bool is_complete() const { return added_ == embeddings_.size(); }
  [[nodiscard]] std::string text(const std::string& model_name) const;

 private:
  const EmbeddingsRequest& request_;
  std::vector<Embedding> embeddings_;
  size_t added_ = 0;
};

}  // namespace lacuna
