#pragma once

#include "engine/compress/evaluation.h"
#include "engine/schedule/scheduler.h"

namespace lacuna {

/// The kind of text that is wanted.
struct Style {
  float temperature = 1;
  size_t chat_every = 2;  ///< One of so many chunks is a conversation; with 0, none.
};

/// People's texts have more rare words than a model likes to write.
constexpr Style kVariedStyle{.temperature = 1.1F, .chat_every = 4};

/// Has the model write chunks of text, many at once. A chat model plays the user too. Each chunk
/// has a seed of its own, so the text does not depend on how many fit in memory together.
class CalibrationSampler {
 public:
  /// Chunks are as long as the context. `codec` is null for a model without a tokenizer.
  CalibrationSampler(const LoadedModel& model, const TextCodec* codec,
                     const InstanceOptions& options, size_t most_chunks, uint64_t seed,
                     Style style = {});

  /// The chunks that it writes together, unless the options allow fewer.
  static size_t most_at_once(const ModelSpec& spec, const InstanceOptions& options,
                             size_t most_chunks);

  std::vector<Token> continue_text(std::vector<Token> start);
  /// Adds chunks until there are `count`.
  void fill(Chunks& chunks, size_t count, Progress& progress);

  [[nodiscard]] Instance& instance() { return instance_; }

 private:
  struct Sample;

  [[nodiscard]] bool can_converse() const;
  [[nodiscard]] std::vector<Token> open_user_turn(std::vector<ChatMessage> messages) const;
  void start_text(Sample& sample);
  void start_turn(Sample& sample);
  void write(Sample& sample, size_t limit, bool stops, std::function<void()> then);

  const TextCodec* codec_;
  Style style_;
  Instance instance_;
  Scheduler scheduler_{instance_};
  size_t length_ = instance_.capacity().context;
  std::mt19937_64 seeds_;
};

}  // namespace lacuna
