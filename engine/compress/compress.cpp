#include "engine/compress/compress.h"

#include "engine/compress/calibration/calibrate.h"
#include "engine/compress/quick/quick.h"
#include "formats/base/os.h"
#include "formats/base/output_file.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

/// `calibrated` builds on `quick`: it takes over the layers, and leaves it the plan and the rest.
class Compression {
 public:
  explicit Compression(Job& job) : job_(job), quick_(job) {
    if (job.recipe.method == Method::calibrated) calibration_.emplace(job);
  }

  Plan plan() {
    const Recipe& recipe = job_.recipe;
    const ModelSpec& spec = job_.model.spec();
    const double fraction = recipe.sparsity.m == 0 ? 0 : recipe.calibration.sparse_fraction;
    Names pruned = fraction == 0 ? Names{} : projection_names(spec);
    // A size that cannot be met should not wait for any measuring.
    Plan first = first_plan(job_, pruned);
    if (fraction != 0 && fraction != 1) {
      const bool ranks_by_pruning = calibration_ && !recipe.size;
      pruned = least_sensitive(
          spec, ranks_by_pruning ? calibration_->pruning_costs() : quick_.sensitivities(),
          fraction);
      first = first_plan(job_, pruned);
    }
    return recipe.size ? plan_for_size(job_, pruned, quick_.sensitivities()) : first;
  }

  /// All the work that needs the model to run.
  void prepare(const Plan& plan) {
    for (const auto& [name, choice] : plan) {
      if (!calibration_ || !layer_of(name, job_.model.spec().names)) of_quick_[name] = choice;
    }
    quick_.prepare(of_quick_);
    if (calibration_) calibration_->fit_layers(plan);
  }

  void write(const fs::path& output) {
    write_model(job_.source.checkpoint(), job_.text, job_.recipe, output, job_.backend.pool,
                job_.reporter, [this](const ModelTensor& tensor) -> std::optional<PackedTensor> {
                  const auto choice = of_quick_.find(tensor.spec.name);
                  if (choice != of_quick_.end()) return quick_.make(tensor, choice->second);
                  return calibration_ ? calibration_->make(tensor) : std::nullopt;
                });
  }

  Chunks held_back_text() {
    return calibration_ ? calibration_->held_back_text() : quick_.held_back_text();
  }

  [[nodiscard]] uint64_t working_bytes(const Plan& plan) const {
    return std::max(quick_.working_bytes(plan), calibration_ ? calibration_->working_bytes() : 0);
  }

 private:
  Job& job_;
  Quick quick_;
  std::optional<Calibration> calibration_;
  Plan of_quick_;
};

Scores score(const Job& job, const fs::path& output, const Chunks& chunks) {
  InstanceOptions options = job.machine;
  options.context = chunks[0].size();
  const LoadedModel file(open_source(output), {}, std::nullopt);
  const LoadedModel written(output.string(), job.model.spec(), file.checkpoint().tensors);
  Instance result(written, options);
  Instance reference(job.model, options);
  return evaluate(result, &reference, chunks, job.reporter);
}

/// Why a model cannot be measured here.
using Obstacle = std::optional<std::string>;

/// To run it, the tensors that are repacked or merged must all be in memory.
Obstacle find_obstacle(const Checkpoint& checkpoint) {
  uint64_t needed = 0;
  for (const ModelTensor& tensor : checkpoint.tensors) {
    if (tensor.make) needed += stored_bytes(tensor.tensor);
  }
  // The rest is for the work itself.
  if (needed <= os::available_memory().value_or(UINT64_MAX) / 2) return std::nullopt;
  return concat("its tensors would take ", size_text(static_cast<double>(needed)),
                " of memory, which is over half of what is free");
}

/// If the user asked for the method, an obstacle is thrown instead.
Obstacle try_to_prepare(const Job& job, Compression& compression) {
  const Plan plan = compression.plan();
  try {
    compression.prepare(plan);
    return std::nullopt;
  } catch (const Error& error) {
    if (!job.recipe.is_default_method) throw;
    return error.what();
  } catch (const std::bad_alloc&) {
    if (!job.recipe.is_default_method) throw;
    return "the memory ran out";
  }
}

Recipe plain_instead(Recipe recipe, const std::string& obstacle, const Reporter& reporter) {
  reporter.warn(
      "the weights are rounded plainly, which loses more, since the model cannot be run: " +
      obstacle);
  recipe.method = Method::magnitude;
  return recipe;
}

std::optional<Scores> measure_and_write(Job& job, const fs::path& output) {
  const Recipe& recipe = job.recipe;
  const bool is_long = recipe.size || recipe.sparsity.m != 0 || recipe.method == Method::calibrated;
  // An output that cannot be made should not wait for any measuring. A pipe must open only once.
  if (!fs::exists(output)) std::ignore = OutputFile(output);
  if (is_long) job.keep_steps_beside(output);
  Chunks held_back;
  {
    Compression compression(job);
    if (const Obstacle obstacle = try_to_prepare(job, compression)) {
      write_model(job.source.checkpoint(), job.text, plain_instead(recipe, *obstacle, job.reporter),
                  output, job.backend.pool, job.reporter);
      return std::nullopt;
    }
    if (is_long) held_back = compression.held_back_text();
    compression.write(output);
  }
  job.steps.clear();
  return is_long && is_file(output) ? std::optional(score(job, output, held_back)) : std::nullopt;
}

}  // namespace

std::optional<Scores> compress(Checkpoint checkpoint, const TextFiles& text, const Recipe& recipe,
                               const InstanceOptions& machine, const fs::path& output,
                               const Reporter& reporter) {
  const Obstacle obstacle =
      recipe.measures() && recipe.is_default_method ? find_obstacle(checkpoint) : std::nullopt;
  if (obstacle || !recipe.measures()) {
    ThreadPool pool(machine.threads);
    write_model(checkpoint, text, obstacle ? plain_instead(recipe, *obstacle, reporter) : recipe,
                output, pool, reporter);
    return std::nullopt;
  }
  expect_undamaged(checkpoint.source);
  const LoadedModel model(std::move(checkpoint), text, reporter.warn);
  Job job{model, text, recipe, machine, reporter};
  return measure_and_write(job, output);
}

Forecast forecast(Checkpoint checkpoint, const TextFiles& text, const Recipe& recipe,
                  const InstanceOptions& machine, const Reporter& reporter) {
  const LoadedModel model(std::move(checkpoint), text, reporter.warn);
  Job job{model, text, recipe, machine, reporter};
  Compression compression(job);
  const Plan plan = compression.plan();
  return {plan, planned_bytes(job, plan), compression.working_bytes(plan)};
}

}  // namespace lacuna
