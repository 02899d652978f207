#pragma once

#include "engine/generate/sampler.h"
#include "engine/model/sequence.h"

namespace lacuna {

/// One generated token, or kNoToken for text that was held back until the end.
struct GeneratedPiece {
  Token token;
  const std::string& text;        ///< Whole characters; perhaps none.
  std::span<const float> logits;  ///< Those that the token was picked from.
};

struct GenerationRequest {
  Tokens prompt;
  size_t max_tokens = SIZE_MAX;
  SamplerSettings sampler = {};
  std::vector<std::string> stop_strings = {};
  bool starts_a_text = false;  ///< A chat answer: it loses the space that a tokenizer adds.
  bool speculates = false;
  /// Either ends the generation by returning false. The second is asked during the prompt too.
  std::function<bool(const GeneratedPiece&)> on_piece = nullptr;
  std::function<bool()> keep_going = nullptr;
};

enum class Ending { stop, length, context_full, cancelled };

struct GenerationReport {
  Ending ending = Ending::length;
  size_t reused_tokens = 0;  ///< Of the prompt: they were in the cache.
  size_t generated_tokens = 0;
  size_t guessed_tokens = 0;  ///< Of those, the ones that speculation had right.
  double prompt_seconds = 0;
  double generation_seconds = 0;
};

/// Continues a prompt. The result depends neither on what the sequence held, nor on speculation.
/// Afterwards it holds the prompt and the answer, except for the answer's last token.
GenerationReport generate(Sequence& sequence, const GenerationRequest& request);

}  // namespace lacuna
