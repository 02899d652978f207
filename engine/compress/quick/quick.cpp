#include "engine/compress/quick/quick.h"

#include "engine/compress/calibration_sampler.h"
#include "engine/compress/probe.h"
#include "engine/compress/quick/prune_once.h"
#include "engine/compress/quick/rotation.h"
#include "engine/compress/quick/round_rotated.h"
#include "engine/compress/quick/sensitivity.h"
#include "engine/compress/recode.h"
#include "engine/compress/saved_steps.h"
#include "formats/base/os.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

/// The widest type that every tier multiplies at its full speed.
constexpr Encoding kProxyEncoding{Dtype::int5, Layout::rotated};
/// Many short texts, since words that are rare in one of them matter most.
constexpr size_t kPassLength = 128;
constexpr size_t kTestLength = 64;
constexpr size_t kProbeChunks = 8;
constexpr size_t kHeldBackChunks = 8;
/// Makes a probe's error stand out from that of the activations' rounding.
constexpr float kProbeCoarseness = 3;

/// A longer context would cost much and tell no more.
size_t length_within(const Job& job, size_t most) {
  return std::min(most, job.machine_for(most).context);
}

PassSize size_of_survey(const Job& job) {
  return {.chunks = 16, .length = length_within(job, 16), .window_cols = 0};
}

/// Wider windows make up for more of the error, but need more text, time and memory.
PassSize size_of_pass(const Job& job, const std::vector<TensorGroup>& groups) {
  constexpr uint64_t kMostSums = 200'000'000;
  const auto sums = [&](size_t window_cols) {
    uint64_t count = 0;
    for (const TensorGroup& group : groups) count += Moments::count(group.cols, window_cols);
    return count;
  };
  size_t window_cols = 2048;
  while (window_cols > rotated::kWidestTransform && sums(window_cols) > kMostSums) window_cols /= 2;
  size_t widest = 0;
  for (const TensorGroup& group : groups)
    widest = std::max(widest, std::min(group.cols, window_cols));
  const size_t tokens = job.recipe.calibration.tokens.value_or(std::max<size_t>(8 * widest, 2048));
  const size_t length = length_within(job, kPassLength);
  return {divide_up(tokens, length), length, window_cols};
}

bool needs_statistics(const Choice& choice) {
  return choice.is_pruned || (!choice.is_kept && info(choice.encoding.dtype).is_integer);
}

bool needs_feedback(const Choice& choice) {
  const Encoding encoding = choice.encoding;
  return choice.is_pruned || (needs_statistics(choice) && encoding.layout == Layout::rotated &&
                              info(encoding.dtype).bits < 8);
}

bool any_tensor(const Plan& plan, bool (*needs)(const Choice&)) {
  return std::ranges::any_of(plan, [needs](const auto& entry) { return needs(entry.second); });
}

bool takes_long_pass(const Recipe& recipe, const Plan& plan) {
  const bool is_asked_for = recipe.method == Method::quick && recipe.calibration.tokens;
  return any_tensor(plan, is_asked_for ? needs_statistics : needs_feedback);
}

}  // namespace

Quick::Quick(Job& job)
    : job_(job), survey_size_(size_of_survey(job)), pass_size_(size_of_pass(job, groups_)) {
  for (const TensorGroup& group : groups_) {
    std::vector<Vector>& energies = column_energies_.emplace_back();
    for (const size_t member : group.members) {
      energies.push_back(about("tensor " + quote(tensors_[member].spec.name), [&] {
        return column_energy(tensors_[member].tensor, job.backend.pool);
      }));
    }
  }
}

const Sensitivities& Quick::sensitivities() {
  if (!sensitivities_) {
    sensitivities_ = job_.steps.step(
        "sensitivities", [this] { return probe_tensors(); }, save_sensitivities,
        [this](const fs::path& path) {
          return read_sensitivities(path, job_.model.spec(), false);
        });
  }
  return *sensitivities_;
}

void Quick::prepare(const Plan& plan) {
  if (job_.recipe.method == Method::magnitude) return;
  uses_feedback_ = takes_long_pass(job_.recipe, plan);
  if (uses_feedback_) {
    statistics();
  } else if (any_tensor(plan, needs_statistics)) {
    survey();
  }
  if (job_.recipe.method == Method::calibrated) proxy_.reset();
}

Chunks Quick::held_back_text() {
  return {spare_text().end() - kHeldBackChunks, spare_text().end()};
}

PackedTensor Quick::make(const ModelTensor& tensor, const Choice& choice) {
  proxy_.reset();
  if (job_.recipe.method == Method::magnitude || !needs_statistics(choice)) {
    return recode(tensor.tensor, recoding_of(job_.recipe, choice), job_.backend.pool);
  }
  return job_.steps.step(
      tensor.spec.name, [&] { return round(group_of(tensor), tensor.tensor, choice); }, save_tensor,
      [&](const fs::path& path) {
        const Source saved = read_tensors(path);
        const Tensor& found = saved_tensor(saved, 0, tensor.spec.rows, tensor.spec.cols);
        if (found.encoding.dtype != choice.encoding.dtype) {
          fail(ErrorKind::malformed, saved.name, " is the work on another plan");
        }
        return PackedTensor::copy_of(found);
      });
}

PackedTensor Quick::round(size_t group, const Tensor& tensor, const Choice& choice) {
  const Statistics& known = uses_feedback_ ? statistics() : survey();
  if (choice.encoding.layout == Layout::rotated) {
    const bool is_thorough = job_.recipe.method == Method::calibrated && uses_feedback_;
    return round_rotated(tensor, choice.encoding.dtype, factors(group, known),
                         feedback(group, known, true), job_.backend,
                         is_thorough ? kThoroughRounding : Rounding{});
  }
  const Vector energy = known[group].energy();
  const Vector importance = energy / energy.maxCoeff();
  Recoding recoding = recoding_of(job_.recipe, choice);
  recoding.importance = {importance.data(), tensor.cols};
  if (!choice.is_pruned) return recode(tensor, recoding, job_.backend.pool);
  const Matrix pruned =
      prune_once(tensor, job_.recipe.sparsity, feedback(group, known, false), job_.backend);
  return recode(view_of(pruned), recoding, job_.backend.pool);
}

const Statistics& Quick::survey() {
  if (!survey_) survey_ = gather_statistics(job_, job_.model, survey_size_, "Surveying the model");
  return *survey_;
}

const LoadedModel& Quick::proxy() {
  if (proxy_) return *proxy_->model;
  const uint64_t needed = measuring_bytes();
  if (const uint64_t memory = os::available_memory().value_or(UINT64_MAX); needed > memory) {
    fail(ErrorKind::memory, "measuring this model needs ", size_text(static_cast<double>(needed)),
         " of memory, and ", size_text(static_cast<double>(memory)),
         " are free; convert it on a larger machine");
  }
  survey();
  Proxy made;
  std::vector<ModelTensor> tensors = tensors_;
  const auto progress =
      job_.reporter.start("Making a fast copy", static_cast<double>(groups_.size()));
  for (const TensorGroup& group : groups_) {
    for (const size_t member : group.members) {
      if (!group.has_input || !can_encode(kProxyEncoding, group.cols)) continue;
      tensors[member].tensor =
          made.tensors.emplace_back(round_plainly(tensors_[member], kProxyEncoding.dtype, 1))
              .view();
    }
    progress->advance(1);
  }
  proxy_.emplace().tensors = std::move(made.tensors);
  return proxy_->model.emplace("the proxy", job_.model.spec(), std::move(tensors));
}

const Statistics& Quick::statistics() {
  if (!statistics_) {
    statistics_ = job_.steps.step(
        "statistics",
        [this] { return gather_statistics(job_, proxy(), pass_size_, "Gathering statistics"); },
        save_statistics,
        [this](const fs::path& path) {
          return read_statistics(path, job_.model.spec(), pass_size_.window_cols);
        });
  }
  return *statistics_;
}

const Chunks& Quick::spare_text() {
  if (spare_text_) return *spare_text_;
  InstanceOptions machine = job_.machine;
  machine.context = length_within(job_, kTestLength);
  const size_t count = kProbeChunks + kHeldBackChunks;
  const auto write = [&] {
    // In a conversation the model is so sure of itself that the first layers seem not to matter.
    CalibrationSampler sampler(proxy(), job_.codec(), machine, count, ~job_.recipe.calibration.seed,
                               {.chat_every = 0});
    Chunks chunks;
    sampler.fill(chunks, count,
                 *job_.reporter.start("Writing a test text", static_cast<double>(count)));
    return chunks;
  };
  return *(spare_text_ =
               job_.steps.step("test-text", write, save_chunks, [&](const fs::path& path) {
                 return read_chunks(path, job_.model.spec(), machine.context, count);
               }));
}

Sensitivities Quick::probe_tensors() {
  Probe probe(proxy(), {spare_text().begin(), spare_text().end() - kHeldBackChunks}, job_.backend);
  const auto coarsen = [this](const ModelTensor& tensor) {
    if (!can_encode(kProxyEncoding, tensor.spec.cols)) {
      return recode(tensor.tensor, {Dtype::int3}, job_.backend.pool);
    }
    return round_plainly(tensor, Dtype::int3, kProbeCoarseness);
  };
  return measure_sensitivities(job_, probe, coarsen);
}

size_t Quick::group_of(const ModelTensor& tensor) const {
  const auto is_it = [&](size_t index) { return tensors_[index].spec.name == tensor.spec.name; };
  return std::ranges::find_if(
             groups_,
             [&](const TensorGroup& group) { return std::ranges::any_of(group.members, is_it); }) -
         groups_.begin();
}

PackedTensor Quick::round_plainly(const ModelTensor& tensor, Dtype dtype, float coarseness) {
  return round_rotated(tensor.tensor, dtype, factors(group_of(tensor), survey()),
                       Feedback(rotated::padded_cols(tensor.spec.cols)), job_.backend,
                       {.coarseness = coarseness});
}

Vector Quick::factors(size_t group, const Statistics& statistics) {
  return choose_factors(statistics[group].energy(), column_energies_[group],
                        statistics[group].windows() != 0);
}

/// The members of a group follow each other, so the last one is kept.
const Feedback& Quick::feedback(size_t group, const Statistics& statistics, bool is_rotated) {
  if (feedback_key_ == std::pair(group, is_rotated)) return *feedback_;
  feedback_key_ = {group, is_rotated};
  if (statistics[group].windows() == 0)
    return feedback_.emplace(rotated::padded_cols(groups_[group].cols));
  const Vector rotation = factors(group, statistics);
  return feedback_.emplace(statistics[group], is_rotated ? &rotation : nullptr, job_.backend);
}

uint64_t Quick::measuring_bytes() const {
  uint64_t bytes = 0;
  for (const Tensor& tensor : job_.model.streamed_tensors()) {
    bytes += section_sizes(kProxyEncoding, tensor.rows, tensor.cols).total();
  }
  const bool probes = job_.recipe.size || job_.recipe.calibration.sparse_fraction != 1;
  const uint64_t probing = probes ? Probe::bytes(job_.model.spec(), kProbeChunks,
                                                 length_within(job_, kTestLength), job_.backend)
                                  : 0;
  return bytes + std::max(probing, gathering_bytes(job_, pass_size_));
}

uint64_t Quick::working_bytes(const Plan& plan) const {
  uint64_t largest = 0;
  for (const ModelTensor& tensor : tensors_) {
    if (const auto found = plan.find(tensor.spec.name); found != plan.end()) {
      largest = std::max(
          largest,
          section_sizes(found->second.encoding, tensor.spec.rows, tensor.spec.cols).total());
    }
  }
  const Recipe& recipe = job_.recipe;
  if (!recipe.measures()) return largest;
  if (!recipe.size && !takes_long_pass(recipe, plan)) {
    return std::max(largest, gathering_bytes(job_, survey_size_));
  }
  return measuring_bytes();
}

}  // namespace lacuna
