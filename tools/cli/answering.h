// What `run` and `chat` share: the flags on an answer's form, and how an answer is shown.
#pragma once

#include "formats/base/json.h"
#include "tools/cli/commands.h"

namespace lacuna {

class AnswerFlags {
 public:
  /// Reads the files and checks them, so that an error comes before the user types.
  AnswerFlags(const Model& model, const FormArguments& arguments);

  [[nodiscard]] bool is_any_given() const { return !request_.is_null(); }
  /// For the continuation of a text. It may be null.
  [[nodiscard]] const Form& text_form() const { return text_form_; }
  [[nodiscard]] std::string chat_request(const std::vector<Message>& messages) const;

 private:
  Json request_;
  Form text_form_;
};

/// Prints an answer as it comes: its text on stdout, and its thinking on stderr.
std::function<void(const lacuna_piece&)> make_printer();

}  // namespace lacuna
