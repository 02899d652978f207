#pragma once

#include <string>
#include <vector>

#include "engine/tokenizer/added_tokens.h"
#include "engine/tokenizer/bpe.h"
#include "engine/tokenizer/normalizer.h"
#include "engine/tokenizer/pre_tokenizer.h"
#include "engine/tokenizer/token_decoder.h"

namespace lacuna {

/// A tokenizer.json with a BPE model. It gives the ids of Hugging Face's `Tokenizer.encode` with
/// padding and truncation off, and refuses a step that it lacks. Safe to share between threads.
class Tokenizer {
 public:
  static constexpr size_t kMaxTextBytes = size_t{64} << 20;

  struct Options {
    bool is_bare = false;       ///< Without what the post-processor adds, such as BOS.
    bool is_from_user = false;  ///< Without control tokens.
    size_t context = 0;         ///< Unless it is 0, a text with more tokens is refused, and early.
  };

  explicit Tokenizer(const JsonField& json);

  /// Special tokens are *control tokens*, which a user's text cannot spell. This makes the other
  /// added tokens in `text` such too, unless they are mere words or spaces. They still print.
  void make_controls(const std::string& text);

  /// Bad UTF-8 counts as U+FFFD.
  [[nodiscard]] std::vector<Token> encode(std::string_view text, Options options) const;
  /// Valid UTF-8, with nothing added.
  [[nodiscard]] std::vector<Token> encode_bare(const MarkedText& text, size_t context = 0) const;
  /// Cuts what `encode` gave to `limit` tokens, but keeps those that the post-processor added.
  void truncate(std::vector<Token>& tokens, size_t limit, bool cuts_start) const;
  /// Throws if that many bytes are far too many for the context, whatever they are.
  void expect_room(size_t bytes, size_t context) const;
  /// Without special tokens, as valid UTF-8.
  [[nodiscard]] std::string decode(Tokens tokens) const;

  /// One more than the highest id.
  [[nodiscard]] size_t size() const { return bytes_.size(); }
  /// What a token prints: nothing for a special token or an id without a token.
  [[nodiscard]] std::string_view bytes_of(Token token) const;
  /// The id of a token spelled so, or kNoToken.
  [[nodiscard]] Token find(std::string_view spelling) const;
  /// Empty unless it is a control token.
  [[nodiscard]] std::string_view control_spelling(Token token) const;
  [[nodiscard]] bool strips_leading_space() const { return decoder_.strips_leading_space(); }

 private:
  void read_added_tokens(const JsonField& list);
  void read_post_processor(const JsonField& stage);
  [[nodiscard]] std::vector<Token> encode_between(Tokens before, const MarkedText& text,
                                                  Tokens after, size_t context) const;

  Bpe model_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  TokenDecoder decoder_;
  AddedTokens raw_tokens_;         ///< Found before normalization.
  AddedTokens normalized_tokens_;  ///< Found after it.
  std::map<std::string, Token, std::less<>> added_ids_;
  std::map<Token, std::string> controls_;
  std::vector<std::string> bytes_;
  size_t longest_token_ = 1;
  std::vector<Token> prefix_;
  std::vector<Token> suffix_;
};

}  // namespace lacuna
