#include "engine/tokenizer/bpe.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "formats/base/error.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

uint64_t pack(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

void refuse_other_models(const JsonField& model) {
  const std::string type = model["type"].string(model["merges"].present() ? "BPE" : "unnamed");
  if (type != "BPE") {
    fail(ErrorKind::unsupported, "the model type ", quote(type),
         " is not implemented; only BPE is");
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].string("").empty()) {
      fail(ErrorKind::unsupported, model[key].path(), " is not implemented");
    }
  }
  if (model["dropout"].present() && model["dropout"].number() != 0) {
    fail(ErrorKind::unsupported, "model.dropout is not implemented");
  }
}

/// A merge is written "a b" or ["a", "b"].
std::pair<std::string_view, std::string_view> read_pair(const Json& merge) {
  if (const auto* text = merge.get<std::string>()) {
    const size_t space = text->find(' ');
    if (space == std::string::npos) return {};
    return {std::string_view(*text).substr(0, space), std::string_view(*text).substr(space + 1)};
  }
  const auto* parts = merge.get<Json::Array>();
  if (parts == nullptr || parts->size() != 2) return {};
  const auto* left = parts->front().get<std::string>();
  const auto* right = parts->back().get<std::string>();
  if (left == nullptr || right == nullptr) return {};
  return {*left, *right};
}

}  // namespace

std::string byte_token_spelling(uint8_t byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  return concat("<0x", kDigits[byte >> 4], kDigits[byte & 0xF], '>');
}

Bpe::Bpe(const JsonField& model)
    : fuses_unknown_(model["fuse_unk"].boolean(false)),
      ignores_merges_(model["ignore_merges"].boolean(false)) {
  refuse_other_models(model);
  read_vocabulary(model["vocab"]);
  if (model["ranks"].present()) {
    read_ranks(model["ranks"]);
  } else {
    read_merges(model["merges"]);
  }
  if (model["unk_token"].present()) unknown_ = find(model["unk_token"].string());
  const bool has_fallback = model["byte_fallback"].boolean(false);
  for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    byte_tokens_[byte] =
        has_fallback ? find(byte_token_spelling(static_cast<uint8_t>(byte))) : kNoToken;
  }
}

void Bpe::read_vocabulary(const JsonField& vocabulary) {
  // Ids may have gaps, but not so wide that a small file could claim much memory.
  const size_t id_limit = std::min(kMaxTokens, 2 * vocabulary.object().size() + 65536);
  std::vector<Token> in_order;
  for (const auto& [spelling, id] : vocabulary.object()) {
    const size_t index = JsonField(id, "an id of model.vocab").count(0, id_limit - 1);
    if (index >= spellings_.size()) spellings_.resize(index + 1);
    if (!spellings_[index].empty()) {
      fail(ErrorKind::malformed, "model.vocab gives the id ", index, " twice");
    }
    spellings_[index] = spelling;
    if (!spelling.empty()) in_order.push_back(static_cast<Token>(index));
  }
  ids_.reserve(spellings_.size());
  for (const Token id : in_order) ids_[spellings_[id]] = id;
}

void Bpe::read_ranks(const JsonField& ranks) {
  for (const Json& rank : ranks.array()) {
    const JsonField field(rank, "model.ranks");
    ranks_.push_back(field.present() ? static_cast<uint32_t>(field.count(0, INT32_MAX)) : kNoRank);
  }
  ranks_.resize(spellings_.size(), kNoRank);
}

void Bpe::read_merges(const JsonField& merges) {
  merges_.reserve(merges.array().size());
  uint32_t rank = 0;
  std::string joined;
  for (const Json& entry : merges.array()) {
    const auto [left, right] = read_pair(entry);
    if (left == "#version:") continue;
    joined.assign(left).append(right);
    const std::array ids{find(left), find(right), find(joined)};
    if (std::ranges::count(ids, kNoToken) != 0) {
      fail(ErrorKind::malformed, "model.merges[", rank, "]: expected two tokens of the vocabulary ",
           "that join to a third, found ", quote(entry.dump()));
    }
    merges_[pack(ids[0], ids[1])] = {rank++, ids[2]};
  }
}

Token Bpe::find(std::string_view spelling) const {
  const auto found = ids_.find(spelling);
  return found == ids_.end() ? kNoToken : found->second;
}

std::optional<Bpe::Merge> Bpe::find_merge(Token left, Token right) const {
  if (ranks_.empty()) {
    const auto found = merges_.find(pack(left, right));
    return found == merges_.end() ? std::nullopt : std::optional(found->second);
  }
  const Token joined = find(spellings_[left] + spellings_[right]);
  if (joined == kNoToken || ranks_[joined] == kNoRank) return std::nullopt;
  return Merge{ranks_[joined], joined};
}

void Bpe::encode(std::string_view word, std::vector<Token>& tokens) const {
  if (const Token whole = ignores_merges_ ? find(word) : kNoToken; whole != kNoToken) {
    return tokens.push_back(whole);
  }
  const size_t start = tokens.size();
  append_characters(word, tokens);
  tokens.resize(start + merge(std::span(tokens).subspan(start)));
}

void Bpe::append_characters(std::string_view word, std::vector<Token>& tokens) const {
  const auto byte_token = [this](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)]; };
  bool follows_unknown = false;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).size);
    word.remove_prefix(character.size());
    const bool fuses = std::exchange(follows_unknown, false) && fuses_unknown_;
    if (const Token token = find(character); token != kNoToken) {
      tokens.push_back(token);
    } else if (std::ranges::count(character, kNoToken, byte_token) == 0) {
      for (const char byte : character) tokens.push_back(byte_token(byte));
    } else if (unknown_ != kNoToken) {
      if (!fuses) tokens.push_back(unknown_);
      follows_unknown = true;
    }
  }
}

size_t Bpe::merge(std::span<Token> tokens) const {
  const auto end = static_cast<uint32_t>(tokens.size());
  if (end < 2) return end;
  struct Neighbours {
    uint32_t previous;
    uint32_t next;
  };
  std::vector<Neighbours> links(end);
  // Rank and position, so that the best merge comes first, and of equal ones the leftmost.
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> candidates;
  const auto merge_at = [&](uint32_t left) {
    return left >= end || links[left].next >= end
               ? std::nullopt
               : find_merge(tokens[left], tokens[links[left].next]);
  };
  const auto propose = [&](uint32_t left) {
    if (const auto found = merge_at(left)) candidates.push(pack(found->rank, left));
  };
  for (uint32_t i = 0; i < end; ++i) {
    links[i] = {i - 1, i + 1};
    propose(i);
  }
  while (!candidates.empty()) {
    const uint64_t candidate = candidates.top();
    candidates.pop();
    const auto left = static_cast<uint32_t>(candidate);
    const auto found = tokens[left] == kNoToken ? std::nullopt : merge_at(left);
    if (!found || found->rank != candidate >> 32) continue;  // A neighbour has changed.
    const uint32_t right = links[left].next;
    tokens[left] = found->result;
    tokens[right] = kNoToken;
    links[left].next = links[right].next;
    if (links[left].next < end) links[links[left].next].previous = left;
    propose(links[left].previous);
    propose(left);
  }
  return static_cast<size_t>(std::remove(tokens.begin(), tokens.end(), kNoToken) - tokens.begin());
}

}  // namespace lacuna
