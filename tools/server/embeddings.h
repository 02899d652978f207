// What the routes that embed texts share.
#pragma once

#include "tools/server/reply.h"
#include "tools/server/request.h"

namespace lacuna {

/// A checked request, ready to embed.
struct EmbeddingsRequest {
  std::vector<std::vector<lacuna_token>> inputs;
  size_t dimensions = 0;
  std::optional<std::string> prompt_name;
  bool is_base64 = false;
  bool may_be_cut = false;
  bool is_unnormalized = false;
  std::string cache_salt;

  /// They point into this.
  [[nodiscard]] EmbedOptions options() const;
  [[nodiscard]] size_t token_count() const;
  /// About the length of the reply's text.
  [[nodiscard]] size_t reply_bytes() const;
};

/// Reads OpenAI's fields. Throws ApiError.
EmbeddingsRequest read_embeddings_request(const JsonField& json, const ServedModel& served);

/// Collects the embeddings of a request. An API says how they are written.
class EmbeddingsReply : public Reply {
 public:
  explicit EmbeddingsReply(const EmbeddingsRequest& request)
      : request_(request), embeddings_(request.inputs.size()) {}

  void add(const Delta& delta) override { embeddings_[delta.choice] = delta.embedding; }

 protected:
  [[nodiscard]] const EmbeddingsRequest& request() const { return request_; }
  /// All of them, with commas between, and each after its `opening` and before `closing`. They are
  /// written by hand, since a Json value takes ten times the room of a float.
  void append_all(std::string& text, std::string (*opening)(size_t index) = nullptr,
                  std::string_view closing = "") const;

 private:
  const EmbeddingsRequest& request_;
  std::vector<Embedding> embeddings_;
};

}  // namespace lacuna
