#pragma once

#include "engine/tasks/embed/pooler.h"
#include "engine/tasks/generate/generation.h"

namespace lacuna {

struct EmbeddingRequest {
  std::vector<Token> tokens;
  std::vector<Pooling> poolings;
  size_t dimensions;
  size_t unpooled_tokens = 0;   ///< At the start.
  std::string cache_salt = {};  ///< As a Task has it.
  bool normalizes = true;
  /// Ends it by returning false, or by throwing.
  std::function<bool()> keep_going = nullptr;
  /// Called once, when it has left its sequence. The embedding is empty unless it is whole.
  std::function<void(const GenerationReport&, std::span<const float> embedding)> on_end = nullptr;
};

/// Reads one text, and pools the hidden states of its tokens. No logits are computed. The result
/// depends neither on what its sequence held before, nor on how the text is cut.
class TextEmbedding final : public Task {
 public:
  /// Throws for a request that cannot be served.
  TextEmbedding(EmbeddingRequest request, TaskContext context);

  [[nodiscard]] Tokens prompt() const override { return request_.tokens; }
  [[nodiscard]] Tokens cacheable_start() const override { return prompt().first(first_pooled_); }
  [[nodiscard]] std::string_view cache_salt() const override { return request_.cache_salt; }
  [[nodiscard]] bool may_be_continued() const override { return false; }
  [[nodiscard]] bool has_started() const override { return sequence_ != nullptr; }
  [[nodiscard]] bool is_prefilling() const override { return has_started(); }
  [[nodiscard]] bool has_ended() const override { return has_ended_; }

  void start(Sequence& sequence) override;
  void suspend() override;
  Work next_work(size_t limit) override;
  void take(const Work& work, const float* states) noexcept override;
  void deliver() noexcept override {}

  void poll() noexcept override;
  void cancel() override { end(Ending::cancelled); }
  void end_with_current_exception() noexcept override;
  void release_sequence() override;
  void report_end() const override;

 private:
  void end(Ending ending);

  EmbeddingRequest request_;
  TaskContext context_;
  Pooler pooler_;
  size_t first_pooled_;
  Sequence* sequence_ = nullptr;
  bool was_suspended_ = false;
  bool has_ended_ = false;
  Stopwatch watch_;
  std::vector<float> embedding_;
  GenerationReport report_;
};

}  // namespace lacuna
