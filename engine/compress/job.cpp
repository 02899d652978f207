#include "engine/compress/job.h"

#include "engine/families/family.h"
#include "engine/load/adapter_config.h"
#include "formats/weights/encoding.h"

namespace lacuna {

LoadedModel Job::as_written() const {
  const Checkpoint& checkpoint = source.checkpoint();
  ModelSpec spec = written_spec(checkpoint);
  spec.lacks_head = false;
  std::vector<ModelTensor> tensors = checkpoint.tensors;
  tensors.resize(tensor_specs(spec).size());
  return {checkpoint.source.name, std::move(spec), std::move(tensors)};
}

std::optional<std::string> Job::read_given_text() const {
  if (!recipe.calibration.text) return std::nullopt;
  std::string given = with_plain_line_ends(read_text_file(*recipe.calibration.text));
  if (given.find_first_not_of(" \t\n") == std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "the calibration text is empty; give some, or leave out `calibration`");
  }
  expect_text(given, "the calibration text");
  warn_unless_utf8(given, "the calibration text", reporter.warn);
  std::ignore = source.codec();
  return given;
}

namespace {

/// All that the steps depend on.
std::string key_of(const Job& job) {
  const Recipe& recipe = job.recipe;
  const CalibrationOptions& options = recipe.calibration;
  const auto name = [](std::optional<Dtype> dtype) { return dtype ? info(*dtype).name : ""; };
  std::string facts = concat(
      LACUNA_VERSION, write_config(job.source.spec()).dump(), write_text_settings(job.text).dump(),
      checksum_of(as_bytes(write_tokenizer(job.text))), ' ',
      static_cast<int>(cache_type_of(job.machine, job.source.has_integer_weights())),
      job.backend.tier.name, ' ', job.machine.context, ' ', name(recipe.dtype), ' ',
      name(recipe.head_dtype), ' ', recipe.size.value_or(0), ' ', static_cast<int>(recipe.method),
      recipe.format_version, ' ', pattern_name(recipe.sparsity), ' ', options.tokens.value_or(0),
      ' ', options.seed, ' ', options.sparse_fraction, ' ',
      options.tuning_epochs.value_or(SIZE_MAX), ' ', job.given_text.value_or(""));
  for (const MappedFile& file : job.source.checkpoint().source.archive.files) {
    facts += concat(' ', checksum_of(file.bytes()));
    file.release();
  }
  if (const auto& adapter = job.source.checkpoint().source.adapter;
      adapter && is_folder(*adapter)) {
    facts += read_text_file(*adapter / kAdapterConfigFile);
  }
  return facts;
}

}  // namespace

void Job::keep_steps_beside(const std::filesystem::path& output) {
  steps.open(output, key_of(*this), reporter);
}

const TextCodec* Job::codec() const try {
  return text.tokenizer.empty() ? nullptr : &source.codec();
} catch (const Error&) {
  return nullptr;
}

InstanceOptions Job::machine_for(size_t length) const {
  InstanceOptions options = machine;
  if (options.context == 0) options.context = std::min(length, model.spec().trained_context);
  options.context = std::max<size_t>(options.context, 8);
  return options;
}

}  // namespace lacuna
