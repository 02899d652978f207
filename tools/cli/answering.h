// What `run` and `chat` share: the flags that constrain an answer, and how an answer is shown.
#pragma once

#include "formats/base/json.h"
#include "tools/cli/commands.h"

namespace lacuna {

class AnswerFlags {
 public:
  /// Reads the files and checks them, so that an error comes before the user types.
  AnswerFlags(const Model& model, const ConstraintArguments& arguments);

  /// For the continuation of a text. It may be null.
  [[nodiscard]] const Form& text_constraint() const { return text_constraint_; }
  [[nodiscard]] std::string chat_request(const std::vector<Message>& messages) const;

 private:
  Json request_;
  Form text_constraint_;
};

/// Shows how far `generate` has read its prompt, and prints the answer as it comes: its text on
/// stdout, and its thinking on stderr.
Answer print_answer(GenerateOptions options,
                    const std::function<Answer(const GenerateOptions&)>& generate);

/// Throws if a schema or a grammar was asked for, and the answer ended before it was whole.
void expect_whole(const Answer& answer, const AnswerFlags& flags);

}  // namespace lacuna
