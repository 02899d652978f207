#pragma once

#include "engine/compress/convert.h"
#include "engine/compress/step_folder.h"
#include "engine/schedule/instance.h"

namespace lacuna {

/// What the parts of one compression share. Its maker gives the first five members.
struct Job {
  const LoadedModel& source;
  const TextFiles& text;
  const Recipe& recipe;
  const InstanceOptions& machine;
  const Reporter& reporter;

  /// The source's weights, as the file will list them. It has a head, if only its embedding.
  const LoadedModel model = as_written();
  const std::optional<std::string> given_text = read_given_text();
  Backend backend{machine.isa, machine.threads};
  StepFolder steps = {};

  void keep_steps_beside(const std::filesystem::path& output);
  /// Null if the model has no tokenizer that Lacuna can use.
  [[nodiscard]] const TextCodec* codec() const;
  /// For chunks of text that are `length` long, unless the user or the model says otherwise.
  [[nodiscard]] InstanceOptions machine_for(size_t length) const;

 private:
  [[nodiscard]] LoadedModel as_written() const;
  [[nodiscard]] std::optional<std::string> read_given_text() const;
};

}  // namespace lacuna
