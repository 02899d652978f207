#pragma once

#include <memory>

#include "engine/load/loaded_model.h"
#include "engine/model/workspace.h"
#include "engine/tasks/generate/sampler.h"
#include "engine/tasks/speculate/draft_ledger.h"

namespace lacuna {

/// What an answer that wants draft tokens tells the draft.
struct DraftOrder {
  Tokens text;             ///< The prompt, and the answer so far.
  const Sampler* sampler;  ///< A copy of it picks the draft tokens, by the same random numbers.
  size_t limit;
};

/// Throws unless every token means the same to both models.
void expect_same_vocabulary(const LoadedModel& model, const LoadedModel& draft);

/// The part of a text that a draft reads: its opening, and its end. So a draft costs little however
/// long the text is, and its own context may be shorter.
class Excerpt {
 public:
  /// Leaves the excerpt in `sequence`, with at least its last token pending.
  void follow(Tokens text, Sequence& sequence, size_t context, size_t vocabulary);
  [[nodiscard]] size_t left_out() const { return left_out_; }

 private:
  size_t left_out_ = 0;
  std::vector<Token> tokens_;
};

/// Runs a small model, the *draft*, ahead of the answers of a large one. It has a sequence for each
/// of that model's, and makes as many draft tokens as will pay.
class Drafter {
 public:
  /// The draft's own capacity, beside a model that has this one.
  static Capacity capacity_beside(const LoadedModel& draft, Capacity capacity);

  /// `capacity` is the large model's.
  Drafter(std::shared_ptr<const LoadedModel> draft, Capacity capacity, Backend& backend,
          Arena& arena);

  [[nodiscard]] const LoadedModel& model() const { return *model_; }
  [[nodiscard]] DraftLedger& ledger() { return ledger_; }

  /// Draft tokens for the next pass, at most kMaxDraftTokens in all. There is an order, or none,
  /// for each sequence. Their earlier draft tokens are judged by how the texts have gone on.
  void propose(std::span<const std::optional<DraftOrder>> orders);
  /// Forgets all but the first `count` tokens of a sequence's text.
  void keep_start(size_t index, size_t count);
  /// Until the next call of `propose`.
  [[nodiscard]] Tokens draft_tokens(size_t index) const {
    return Tokens(lines_[index].draft_tokens).first(lines_[index].offered);
  }

 private:
  /// One sequence's line of draft tokens.
  struct Line {
    Sequence& sequence;
    Excerpt excerpt = {};
    std::optional<Sampler> sampler = std::nullopt;
    size_t limit = 0;
    size_t text_size = 0;  ///< Before the first draft token.
    std::vector<Token> draft_tokens = {};
    std::vector<double> confidences = {};
    size_t offered = 0;  ///< The last draft token may not be worth checking.
    double chance = 0;   ///< That all the draft tokens are right.
  };

  void judge(Line& line, Tokens text);
  [[nodiscard]] bool pays_to_go_on() const;
  void start(Line& line, const DraftOrder& order);
  void step();
  bool add_draft_token(Line& line, std::span<float> logits);

  std::shared_ptr<const LoadedModel> model_;
  Capacity capacity_;
  const Kernels& kernels_;
  Workspace workspace_;
  DraftLedger ledger_;
  std::vector<Line> lines_;
  std::vector<Line*> growing_;
  size_t offered_ = 0;
  bool is_exploring_ = false;  ///< With one draft token, which is not expected to pay.
  std::vector<float> padded_logits_;
};

}  // namespace lacuna
