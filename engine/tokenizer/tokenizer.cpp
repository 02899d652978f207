#include "engine/tokenizer/tokenizer.h"

#include <algorithm>

#include "engine/tokenizer/steps.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

/// A text up to this size is tokenized whole even if it cannot fit, so that the error has its
/// count.
constexpr size_t kAlwaysCounted = size_t{256} << 10;

void check_size(size_t bytes) {
  if (bytes > Tokenizer::kMaxTextBytes) {
    fail(ErrorKind::invalid_argument, "the text has ", bytes, " bytes, over the limit of ",
         Tokenizer::kMaxTextBytes);
  }
}

bool is_ascii_punctuation(char byte) {
  return std::string_view(R"(!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)").find(byte) != std::string::npos;
}

}  // namespace

Tokenizer::Tokenizer(const JsonField& json)
    : model_(json["model"]),
      normalizer_(json["normalizer"]),
      pre_tokenizer_(json["pre_tokenizer"]),
      decoder_(json["decoder"]) {
  bytes_.reserve(model_.spellings().size());
  for (const std::string& spelling : model_.spellings()) {
    bytes_.push_back(decoder_.decode(spelling));
    longest_token_ = std::max(longest_token_, bytes_.back().size());
  }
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
    longest_token_ = std::max(longest_token_, content.size());
    const bool is_special = entry["special"].boolean(false);
    const AddedToken token{.id = id,
                           .is_control = is_special,
                           .strips_left = entry["lstrip"].boolean(false),
                           .strips_right = entry["rstrip"].boolean(false),
                           .is_single_word = entry["single_word"].boolean(false)};
    if (is_special) {
      bytes_[id].clear();
      controls_[id] = content;
    }
    if (entry["normalized"].boolean(!is_special)) {
      normalized_tokens_.add(normalizer_.apply(content), token);
    } else {
      raw_tokens_.add(content, token);
    }
  }
}

void Tokenizer::make_controls(const std::string& text) {
  AddedTokens markers;
  for (const auto& [content, id] : added_ids_) {
    if (std::ranges::any_of(content, is_ascii_punctuation)) markers.add(content, {.id = id});
  }
  std::set<Token> found;
  for (const auto& [begin, end, token] : markers.split(MarkedText(text))) {
    if (token == kNoToken) continue;
    found.insert(token);
    controls_[token] = text.substr(begin, end - begin);
  }
  raw_tokens_.make_controls(found);
  normalized_tokens_.make_controls(found);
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
      std::vector<Token>& side = sequences == 0 ? before : suffix_;
      const std::string& name = part["SpecialToken"]["id"].string();
      const JsonField ids = step["special_tokens"][name]["ids"];
      if (!ids.present() && find(name) == kNoToken) ids.reject("a list of ids");
      if (!ids.present()) side.push_back(find(name));
      for (const JsonField& id : ids.items(kMaxParts)) {
        side.push_back(static_cast<Token>(id.count(0, INT32_MAX)));
      }
    }
    if (sequences != 1) step["single"].reject("exactly one Sequence");
    prefix_.insert(prefix_.begin(), before.begin(), before.end());
  }
}

void Tokenizer::expect_room(size_t bytes, size_t context) const {
  if (context != 0 && bytes > kAlwaysCounted && bytes / longest_token_ > context) {
    refuse_long_prompt(concat("at least ", bytes / longest_token_), context);
  }
  check_size(bytes);
}

std::vector<Token> Tokenizer::encode(std::string_view text, Options options) const {
  expect_room(text.size(), options.context);
  const MarkedText marked(repair_utf8(text), options.is_from_user);
  return options.is_bare ? encode_bare(marked, options.context)
                         : encode_between(prefix_, marked, suffix_, options.context);
}

std::vector<Token> Tokenizer::encode_bare(const MarkedText& text, size_t context) const {
  return encode_between({}, text, {}, context);
}

std::vector<Token> Tokenizer::encode_between(Tokens before, const MarkedText& text, Tokens after,
                                             size_t context) const {
  expect_room(text.size(), context);
  std::vector<Token> tokens(before.begin(), before.end());
  const PreTokenizer::Emit encode_word = [&](std::string_view word) {
    if (context != 0 && tokens.size() > context && text.size() > kAlwaysCounted) {
      refuse_long_prompt(concat("at least ", tokens.size()), context);
    }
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
  tokens.insert(tokens.end(), after.begin(), after.end());
  if (context != 0 && tokens.size() > context) refuse_long_prompt(tokens.size(), context);
  return tokens;
}

void Tokenizer::truncate(std::vector<Token>& tokens, size_t limit, bool cuts_start) const {
  limit = std::max(limit, prefix_.size() + suffix_.size());
  if (tokens.size() <= limit) return;
  const auto first =
      tokens.begin() + static_cast<ptrdiff_t>(cuts_start ? prefix_.size() : limit - suffix_.size());
  tokens.erase(first, first + static_cast<ptrdiff_t>(tokens.size() - limit));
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

std::string_view Tokenizer::control_spelling(Token token) const {
  const auto control = controls_.find(token);
  return control == controls_.end() ? std::string_view() : control->second;
}

Token Tokenizer::find(std::string_view spelling) const {
  const auto added = added_ids_.find(spelling);
  return added != added_ids_.end() ? added->second : model_.find(spelling);
}

}  // namespace lacuna
