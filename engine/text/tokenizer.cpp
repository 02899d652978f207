#include "engine/text/tokenizer.h"

#include "engine/text/steps.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

void check_size(size_t bytes) {
  if (bytes > Tokenizer::kMaxTextBytes) {
    fail(ErrorKind::invalid_argument, "the text has ", bytes, " bytes, over the limit of ",
         Tokenizer::kMaxTextBytes);
  }
}

}  // namespace

Tokenizer::Tokenizer(const JsonField& json)
    : model_(json["model"]),
      normalizer_(json["normalizer"]),
      pre_tokenizer_(json["pre_tokenizer"]),
      decoder_(json["decoder"]) {
  bytes_.reserve(model_.spellings().size());
  for (const std::string& spelling : model_.spellings())
    bytes_.push_back(decoder_.decode(spelling));
  read_added_tokens(json["added_tokens"]);
  read_post_processor(json["post_processor"]);
}

void Tokenizer::read_added_tokens(const JsonField& list) {
  for (const JsonField& entry : list.items()) {
    const std::string& content = entry["content"].string();
    if (content.empty()) continue;
    // As Hugging Face does, number the new ones in order, whatever ids the file states.
    Token id = find(content);
    if (id == kNoToken) {
      id = static_cast<Token>(bytes_.size());
      bytes_.push_back(content);
    }
    added_ids_[content] = id;
    const AddedToken token{.id = id,
                           .is_special = entry["special"].boolean(false),
                           .strips_left = entry["lstrip"].boolean(false),
                           .strips_right = entry["rstrip"].boolean(false),
                           .is_single_word = entry["single_word"].boolean(false)};
    if (token.is_special) bytes_[id].clear();
    if (entry["normalized"].boolean(!token.is_special)) {
      normalized_tokens_.add(normalizer_.apply(content), token);
    } else {
      raw_tokens_.add(content, token);
    }
  }
}

void Tokenizer::read_post_processor(const JsonField& stage) {
  constexpr size_t kMaxParts = 16;
  for (const JsonField& step : list_steps(stage, "processors")) {
    if (step["type"].string() == "ByteLevel") continue;  // It only changes offsets.
    if (step["type"].string() != "TemplateProcessing") refuse_step(step);
    std::vector<Token> before;
    size_t sequences = 0;
    for (const JsonField& part : step["single"].items(kMaxParts)) {
      if (part["Sequence"].present()) {
        ++sequences;
        continue;
      }
      const JsonField ids = step["special_tokens"][part["SpecialToken"]["id"].string()]["ids"];
      if (!ids.present()) ids.reject("a list of ids");
      for (const JsonField& id : ids.items(kMaxParts)) {
        (sequences == 0 ? before : suffix_).push_back(static_cast<Token>(id.count(0, INT32_MAX)));
      }
    }
    if (sequences != 1) step["single"].reject("exactly one Sequence");
    prefix_.insert(prefix_.begin(), before.begin(), before.end());
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text, Options options) const {
  check_size(text.size());
  std::vector<Token> tokens = encode_bare(MarkedText(repair_utf8(text), options.is_from_user));
  if (options.is_bare) return tokens;
  tokens.insert(tokens.begin(), prefix_.begin(), prefix_.end());
  tokens.insert(tokens.end(), suffix_.begin(), suffix_.end());
  return tokens;
}

std::vector<Token> Tokenizer::encode_bare(const MarkedText& text) const {
  check_size(text.size());
  std::vector<Token> tokens;
  const PreTokenizer::Emit encode_word = [&](std::string_view word) {
    model_.encode(word, tokens);
  };
  for (const AddedTokens::Piece& raw : raw_tokens_.split(text)) {
    if (raw.token != kNoToken) {
      tokens.push_back(raw.token);
      continue;
    }
    const MarkedText normal = normalizer_.apply(text.part(raw.begin, raw.end - raw.begin));
    for (const auto& [begin, end, token] : normalized_tokens_.split(normal)) {
      if (token != kNoToken) {
        tokens.push_back(token);
      } else {
        pre_tokenizer_.split(std::string_view(normal.text()).substr(begin, end - begin),
                             raw.begin == 0 && begin == 0, encode_word);
      }
    }
  }
  return tokens;
}

std::string Tokenizer::decode(Tokens tokens) const {
  std::string bytes;
  for (const Token token : tokens) bytes += bytes_of(token);
  if (strips_leading_space() && bytes.starts_with(' ')) bytes.erase(0, 1);
  return repair_utf8(bytes);
}

std::string_view Tokenizer::bytes_of(Token token) const {
  return static_cast<size_t>(token) < bytes_.size() ? bytes_[token] : std::string_view();
}

Token Tokenizer::find(std::string_view spelling) const {
  const auto added = added_ids_.find(spelling);
  return added != added_ids_.end() ? added->second : model_.find(spelling);
}

}  // namespace lacuna
