#pragma once

#include <vector>

#include "engine/text/answer_formats.h"
#include "engine/text/call_arguments.h"

namespace lacuna {

enum class PartKind {
  text,
  thinking,
  call,      ///< Begins a tool call, and has its whole name.
  arguments  ///< Of the last call, as JSON.
};

struct AnswerPart {
  PartKind kind;
  std::string bytes;
  bool is_unseen = false;  ///< It is the spelling of a token that prints nothing.
};

/// Which markers to look for in an answer.
struct AnswerLayout {
  const ThinkingFormat* thinking = nullptr;
  bool starts_in_thinking = false;  ///< The prompt has opened it.
  /// If set, this is all the white space between the thinking and the text.
  std::optional<std::string_view> gap = std::nullopt;
  const ToolFormat* calls = nullptr;
  std::vector<std::string> call_starts = {};  ///< Each begins with one of the format's openers.
  bool has_calls_only_at_start = false;
};

/// Takes an answer apart as it comes. However it is cut, the parts add up to the same.
class AnswerReader {
 public:
  using IsNonStringOfTool =
      std::function<bool(const std::string& tool, std::string_view key, std::string_view text)>;

  /// `layout` must outlive this.
  AnswerReader(const AnswerLayout& layout, IsNonStringOfTool is_non_string);

  /// What is now certain.
  std::vector<AnswerPart> push(std::string_view bytes, bool is_unseen = false);
  /// What was held back.
  std::vector<AnswerPart> finish();
  [[nodiscard]] bool is_thinking() const { return step_ == &AnswerReader::read_thinking; }

 private:
  /// Reads what it can. True if it has passed on to another step.
  using Step = bool (AnswerReader::*)();

  bool read_start();
  bool read_thinking();
  bool read_text_start();
  bool read_text();
  bool read_name();
  bool read_json_arguments();
  bool read_other_arguments();
  bool read_call_end();
  bool read_after_call();

  bool go_to(Step step, size_t skipped = 0);
  bool begin_calls();
  [[nodiscard]] size_t leading_space() const;
  [[nodiscard]] bool may_become(size_t at, std::string_view marker) const;
  bool release_before(PartKind kind, const std::vector<std::string>& markers);
  void release(PartKind kind, size_t count);
  void drop(size_t count);

  const AnswerLayout& layout_;
  IsNonStringOfTool is_non_string_;
  Step step_;
  std::string held_;
  std::vector<bool> is_unseen_;  ///< For each byte that is held.
  std::vector<AnswerPart> parts_;
  size_t to_skip_ = 0;  ///< Bytes that the grammar has fixed.
  bool skips_space_ = false;
  bool is_finished_ = false;
  std::string tool_;
  // Within the arguments.
  size_t scanned_ = 0;
  size_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace lacuna
