#pragma once

#include <map>

#include "engine/chat/text_codec.h"
#include "engine/load/pooling.h"

namespace lacuna {

/// How a model makes an embedding of a text: which tokens it reads, and how it pools them.
class EmbeddingRecipe {
 public:
  /// `files` is as embedding_files.h gathers it. Refuses, by its name, what is not implemented.
  EmbeddingRecipe(const JsonField& files, size_t hidden_size, size_t trained_context);

  /// Their vectors are joined.
  [[nodiscard]] const std::vector<Pooling>& poolings() const { return poolings_; }
  /// False if the mean stands in for a pooling that no file states.
  [[nodiscard]] bool is_stated() const { return is_stated_; }
  /// How many numbers an embedding has if `wanted` are asked for. 0 asks for the model's own.
  [[nodiscard]] size_t dimensions(size_t wanted) const;

  /// What goes before a text. A null name means the default prompt, and an empty one means none.
  [[nodiscard]] std::string prompt(const char* name) const;
  /// `context` is as for the tokenizer. A text that is too long for it or for the model is refused,
  /// unless it `may_be_cut`.
  [[nodiscard]] std::vector<Token> encode(const TextCodec& codec, const std::string& prompt,
                                          std::string_view text, size_t context,
                                          bool may_be_cut) const;
  /// The same for tokens that are given as they are, and for the model's limit alone.
  void fit(std::vector<Token>& tokens, bool may_be_cut) const;
  /// How many of those tokens, from the start, stay out of the pooling.
  [[nodiscard]] size_t unpooled_tokens(const TextCodec& codec, const std::string& prompt) const;

 private:
  [[nodiscard]] std::vector<Token> encode_as_chat(const TextCodec& codec, const std::string& prompt,
                                                  std::string_view text, size_t context) const;
  void read_pooling(const JsonField& config);
  void read_transformer(const JsonField& config);
  void read_prompts(const JsonField& config);

  std::vector<Pooling> poolings_;
  bool is_stated_;
  bool pools_prompt_ = true;
  size_t whole_dimensions_ = 0;
  size_t usual_dimensions_ = 0;
  std::map<std::string, std::string> prompts_;
  std::string default_prompt_name_;
  std::optional<ChatEnding> chat_ending_;  ///< Set if a text goes through the chat template.
  size_t max_tokens_ = 0;                  ///< The model's own limit, or 0.
  bool cuts_start_ = false;
};

}  // namespace lacuna
