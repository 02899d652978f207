#include "engine/tokenizer/pre_tokenizer.h"

#include <algorithm>

#include "engine/tokenizer/byte_alphabet.h"
#include "engine/tokenizer/steps.h"
#include "engine/tokenizer/word_patterns.h"

namespace lacuna {
namespace {

template <class Choice>
Choice read_choice(const JsonField& field, std::initializer_list<std::string_view> names) {
  const auto* name = std::ranges::find(names, field.string());
  if (name == names.end()) {
    fail(ErrorKind::unsupported, field.path(), ": ", quote(field.string()), " is not implemented");
  }
  return static_cast<Choice>(name - names.begin());
}

}  // namespace

PreTokenizer::PreTokenizer(const JsonField& stage) {
  for (const JsonField& step : list_steps(stage, "pretokenizers")) {
    steps_.push_back(read_step(step));
  }
}

PreTokenizer::Step PreTokenizer::read_step(const JsonField& json) {
  const std::string& type = json["type"].string();
  if (type == "Metaspace") return read_metaspace(json);
  Step step;
  if (type == "Split") {
    step.pattern = Regex::read(json["pattern"]);
    step.behavior = read_choice<Behavior>(
        json["behavior"],
        {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"});
    step.inverts = json["invert"].boolean(false);
  } else if (type == "Digits") {
    step.pattern = Regex(json["individual_digits"].boolean(false) ? "\\p{N}" : "\\p{N}+");
  } else if (type == "ByteLevel") {
    if (json["add_prefix_space"].boolean(true)) step.prefix = Prefix::always;
    if (json["use_regex"].boolean(true)) step.pattern = Regex(kGpt2Words);
    step.spells_bytes = true;
  } else {
    refuse_step(json);
  }
  return step;
}

PreTokenizer::Step PreTokenizer::read_metaspace(const JsonField& json) {
  Step step{.space = json["replacement"].string(), .prefix = Prefix::always};
  if (step.space.empty() || first_character(step.space).size != step.space.size()) {
    json["replacement"].reject("one character");
  }
  if (json["prepend_scheme"].present()) {
    step.prefix = read_choice<Prefix>(json["prepend_scheme"], {"never", "first", "always"});
  }
  if (!json["add_prefix_space"].boolean(true)) step.prefix = Prefix::never;
  if (json["split"].boolean(true)) step.pattern = Regex::literal(step.space);
  step.behavior = Behavior::merged_with_next;
  return step;
}

std::vector<Regex::Match> PreTokenizer::find_words(const Step& step, std::string_view text) {
  if (!step.pattern) return {{0, text.size()}};
  std::vector<Regex::Match> words;
  bool follows_match = false;
  const auto add = [&](size_t begin, size_t end, bool is_match) {
    if (begin == end || (is_match && step.behavior == Behavior::removed)) return;
    const bool joins =
        (step.behavior == Behavior::merged_with_previous && is_match && !follows_match) ||
        (step.behavior == Behavior::merged_with_next && !is_match && follows_match) ||
        (step.behavior == Behavior::contiguous && is_match == follows_match);
    if (joins && !words.empty()) {
      words.back().end = end;
    } else {
      words.push_back({begin, end});
    }
    follows_match = is_match;
  };
  size_t done = 0;
  for (const Regex::Match match : step.pattern->find_all(text)) {
    add(done, match.begin, step.inverts);
    add(match.begin, match.end, !step.inverts);
    done = match.end;
  }
  add(done, text.size(), step.inverts);
  return words;
}

void PreTokenizer::run(size_t step_index, std::string_view text, bool is_start,
                       const Emit& emit) const {
  if (text.empty()) return;
  if (step_index == steps_.size()) return emit(text);
  const Step& step = steps_[step_index];

  std::string respelled;
  if (step.space != " " || step.prefix != Prefix::never) {
    for (const char& byte : text) {
      respelled += byte == ' ' ? std::string_view(step.space) : std::string_view(&byte, 1);
    }
    const bool wants_prefix =
        step.prefix == Prefix::always || (step.prefix == Prefix::first && is_start);
    if (wants_prefix && !respelled.starts_with(step.space)) respelled.insert(0, step.space);
    text = respelled;
  }

  for (const auto [begin, end] : find_words(step, text)) {
    const std::string_view word = text.substr(begin, end - begin);
    const std::string spelled = step.spells_bytes ? spell_bytes(word) : std::string();
    run(step_index + 1, step.spells_bytes ? spelled : word, is_start && begin == 0, emit);
  }
}

}  // namespace lacuna
