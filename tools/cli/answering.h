// What `run` and `chat` share: the flags that constrain an answer, and how an answer is shown.
#pragma once

#include "formats/base/json.h"
#include "tools/cli/commands.h"
#include "tools/hub/ollama_store.h"

namespace lacuna {

class AnswerFlags {
 public:
  /// Reads the files and checks them, so that an error comes before the user types.
  AnswerFlags(const Model& model, const ConstraintArguments& arguments);

  /// For the continuation of a text. It may be null.
  [[nodiscard]] const Form& text_constraint() const { return text_constraint_; }
  [[nodiscard]] std::string chat_request(const std::vector<Message>& messages) const;

  /// `wish` is true, false, or an effort such as "low".
  void set_thinking(const Json& wish);
  /// Both take the place of the flags' schema or grammar.
  void ask_for_json(const Model& model);
  void ask_for_any_text();

 private:
  Json request_;
  Form text_constraint_;
};

/// A chat's own system prompt takes the place of the Modelfile's, before the Modelfile's messages.
std::vector<Message> begun_by_modelfile(Modelfile modelfile, std::vector<Message> chat);

/// Shows how far `generate` has read its prompt, and prints the answer as it comes: its text on
/// stdout, and its thinking on stderr.
Answer print_answer(GenerateOptions options,
                    const std::function<Answer(const GenerateOptions&)>& generate);

/// For an answer to a schema or a grammar. Throws if it ended before it was whole.
void expect_whole(const Answer& answer);

}  // namespace lacuna
