#pragma once

#include <vector>

#include "engine/chat/answer_formats.h"
#include "engine/chat/call_arguments.h"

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
  /// In these, a blank stands for any white space, or for none.
  std::vector<std::string> call_starts = {};
  bool has_calls_only_at_start = false;
  /// The grammar lets a call through that its tool may not take, so each waits until it is whole.
  bool holds_calls = false;
};

/// What a reader must ask of the tools.
class CallJudge {
 public:
  struct Call {
    std::string name;
    std::string arguments;  ///< As JSON.
  };

  virtual ~CallJudge() = default;
  /// The call as its tool takes it. Nothing if that would be another call.
  virtual std::optional<Call> fit(std::string_view name, const Json& arguments) = 0;
  /// Whether a text is nothing but whole blocks of calls.
  virtual bool is_calls(std::string_view text) = 0;
};

/// Takes an answer apart as it comes. However it is cut, the parts add up to the same. It relies on
/// the grammar to let only well-formed calls through.
class AnswerReader {
 public:
  /// The references must outlive this.
  AnswerReader(const AnswerLayout& layout, CallJudge& judge);

  /// What is now certain.
  std::vector<AnswerPart> push(std::string_view bytes, bool is_unseen = false);
  /// What was held back. Unless the model itself has ended the answer, that is never a call.
  std::vector<AnswerPart> finish(bool is_whole);
  [[nodiscard]] bool is_thinking() const {
    return step_ == &AnswerReader::read_thinking || step_ == &AnswerReader::read_draft;
  }
  [[nodiscard]] bool is_in_call() const {
    return !is_thinking() && step_ != &AnswerReader::read_start &&
           step_ != &AnswerReader::read_text &&
           (step_ != &AnswerReader::read_text_start || marks_to_skip_ != 0);
  }
  /// The model has made calls, and no tool has taken one.
  [[nodiscard]] bool has_only_unfit_calls() const { return has_unfit_call_ && !has_call_; }

 private:
  /// Reads what it can. True if it has passed on to another step.
  using Step = bool (AnswerReader::*)();

  bool read_start();
  bool read_thinking();
  bool read_draft();
  bool read_text_start();
  bool read_text();
  bool read_call();
  bool read_name();
  bool read_json_arguments();
  bool read_other_arguments();
  bool read_object_end();
  bool read_after_call();

  bool go_to(Step step, std::string_view skipped = {});
  bool end_thinking();
  bool begin_calls();
  bool take_object();
  size_t find_object_end();
  void give_call(const std::optional<CallJudge::Call>& call);
  void release_draft(size_t count);
  [[nodiscard]] size_t leading_space() const;
  [[nodiscard]] bool may_become(size_t at, std::string_view marker) const;
  bool release_before(PartKind kind, const std::vector<std::string>& markers);
  void release(PartKind kind, size_t count);
  void drop(size_t count);

  const AnswerLayout& layout_;
  CallJudge& judge_;
  Step step_;
  std::string held_;
  std::vector<bool> is_unseen_;  ///< For each byte that is held.
  std::vector<AnswerPart> parts_;
  // What the grammar has fixed: so many bytes, and so many that are no white space.
  size_t to_skip_ = 0;
  size_t marks_to_skip_ = 0;
  bool skips_space_ = false;
  bool is_finished_ = false;
  bool has_text_ = false;
  bool has_call_ = false;
  bool has_unfit_call_ = false;
  /// The end of the thinking, from its first opener on. If no answer follows, its calls count.
  std::string draft_;
  std::string tool_;
  // Within a call.
  size_t scanned_ = 0;
  size_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace lacuna
