#pragma once

#include <string>

#include "formats/base/json.h"
#include "tools/mailbox.h"
#include "tools/server/request.h"

namespace lacuna {

/// About the memory that a delta takes until it is sent, and as text.
size_t delta_bytes(const Delta& delta);

/// What a token with so many alternatives adds to that.
size_t logprob_bytes(size_t top_logprobs);

/// Takes what the request wants of a piece, whose logits do not last.
Delta describe_piece(const CompletionRequest& request, const Model& model, size_t choice,
                     const lacuna_piece& piece);

/// Collects the deltas of a request, and gives them as OpenAI's objects, whole or in chunks.
class Reply {
 public:
  Reply(const CompletionRequest& request, const Model& model, std::string model_name);

  void add(const Delta& delta);
  [[nodiscard]] bool is_complete() const;

  /// What was added to a choice since its last chunk; nothing if there is no news.
  std::optional<std::string> take_chunk(size_t index);
  [[nodiscard]] std::string usage_chunk() const;
  std::string take_whole();

 private:
  struct Step : TokenLogprobs {
    size_t text_offset;
  };
  struct Choice {
    bool is_first = true;
    size_t characters = 0;
    Answer unsent;          ///< Its first call has no name if it goes on from the last chunk.
    size_t call_count = 0;  ///< With those that were sent.
    std::vector<Step> steps;
    std::optional<lacuna_result> end;
    std::optional<PromptProgress> progress;
  };

  // These add to a text, since a Json value would take ten times the room of a log-probability.
  void take_choice(size_t index, std::string& text);
  void add_chat_logprobs(const std::vector<Step>& steps, std::string& text) const;
  void add_completion_logprobs(const std::vector<Step>& steps, std::string& text) const;

  [[nodiscard]] Json message_of(const Choice& choice) const;
  /// Up to the list of choices, which it opens.
  [[nodiscard]] std::string envelope() const;
  [[nodiscard]] Json usage() const;

  const CompletionRequest& request_;
  const Model& model_;
  std::string model_name_;
  std::string id_;
  int64_t created_;
  std::vector<Choice> choices_;
};

}  // namespace lacuna
