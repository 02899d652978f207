#include "engine/compress/plan.h"

#include <algorithm>

#include "formats/weights/encoding.h"
#include "formats/weights/rotated.h"

namespace lacuna {
namespace {

/// One way to store a tensor.
struct Option {
  Choice choice;
  uint64_t bytes;
  double error;  ///< Its mean square, relative to the weights'.
};

/// A tensor's options from the smallest on, each better than the one before.
struct Ladder {
  const TensorSpec& spec;
  std::vector<Option> options;
  size_t taken = 0;
};

class Chooser {
 public:
  Chooser(Job& job, const ModelTensor& tensor, bool is_pruned)
      : recipe_(job.recipe),
        tensor_(tensor),
        is_pruned_(is_pruned),
        occupancy_(is_pruned ? Occupancy(recipe_.sparsity)
                             : find_occupancy(tensor.tensor, job.backend.pool)),
        dtype_(choose_dtype(recipe_, job.model.spec(), tensor.spec.role, stored_)),
        is_free_(recipe_.size &&
                 !(recipe_.head_dtype && is_head(job.model.spec(), tensor.spec.role))) {}

  [[nodiscard]] Ladder ladder() const {
    std::vector<Option> options{option(dtype_)};
    if (!is_free_) return {tensor_.spec, options};
    // Fitting makes new weights, which a type of GGUF's cannot hold.
    if (!options[0].choice.is_kept && !info(dtype_).is_writable) options.clear();
    for (const rotated::Format& format : rotated::kFormats) {
      if (lowest_version({format.dtype, Layout::tiled}) > recipe_.format_version) continue;
      options.push_back(option(format.dtype));
    }
    const auto is_dense = [](const Option& one) { return one.choice.encoding.pattern.m == 0; };
    // To prune a tensor and then store its zeros would only lose.
    if (is_pruned_ && !std::ranges::all_of(options, is_dense)) std::erase_if(options, is_dense);
    std::ranges::stable_sort(options, {}, &Option::bytes);
    Ladder ladder{tensor_.spec, {}};
    for (const Option& one : options) {
      if (ladder.options.empty() || one.error < ladder.options.back().error) {
        ladder.options.push_back(one);
      }
    }
    return ladder;
  }

 private:
  [[nodiscard]] Option option(Dtype dtype) const {
    const Choice choice = choose(dtype);
    const rotated::Format* format = rotated::find_format(choice.encoding.dtype);
    return {choice, section_sizes(choice.encoding, tensor_.spec.rows, cols_).total(),
            choice.is_kept || format == nullptr ? 0 : format->error};
  }

  [[nodiscard]] Choice choose(Dtype dtype) const {
    const int version = recipe_.format_version;
    if (is_pruned_) return {choose_encoding(dtype, recipe_.sparsity, cols_, version), true};
    const bool is_fitted =
        recipe_.method == Method::calibrated && tensor_.spec.role == Role::projection;
    const auto is_kept = [&](Dtype wanted) {
      return wanted == stored_.dtype && info(wanted).is_integer && !is_fitted &&
             lowest_version(stored_) <= version;
    };
    const bool is_writable = !info(dtype).is_integer || info(dtype).is_writable;
    const Dtype written = is_writable ? dtype : Dtype::int8;
    const Encoding plain = choose_encoding(written, occupancy_, cols_, version);
    if (is_kept(dtype) || is_kept(plain.dtype)) return {.encoding = stored_, .is_kept = true};
    // A rotation would fill in the zeros of a model that was trained sparse.
    const bool is_dense = plain.pattern.m == 0 && occupancy_.sparsest(cols_).m == 0;
    const Encoding rotated{written, Layout::rotated};
    const bool rotates = is_dense && recipe_.method != Method::magnitude &&
                         can_encode(rotated, cols_) && lowest_version(rotated) <= version;
    return {rotates ? rotated : plain};
  }

  const Recipe& recipe_;
  const ModelTensor& tensor_;
  const Encoding stored_ = tensor_.tensor.encoding;
  const size_t cols_ = tensor_.spec.cols;
  bool is_pruned_;
  Occupancy occupancy_;
  Dtype dtype_;
  bool is_free_;  ///< The size decides its type.
};

std::vector<Ladder> ladders_of(Job& job, const Names& pruned) {
  std::vector<Ladder> ladders;
  for (const ModelTensor& tensor : job.model.checkpoint().tensors) {
    if (is_small(tensor.spec.role)) continue;
    ladders.push_back(Chooser(job, tensor, pruned.contains(tensor.spec.name)).ladder());
  }
  return ladders;
}

Plan plan_of(const std::vector<Ladder>& ladders) {
  Plan plan;
  for (const Ladder& ladder : ladders) plan[ladder.spec.name] = ladder.options[ladder.taken].choice;
  return plan;
}

/// Takes the step that gains most for its bytes, among those that fit. False if there is none.
bool climb(std::vector<Ladder>& ladders, const Sensitivities& sensitivities, uint64_t& room) {
  Ladder* best = nullptr;
  size_t best_option = 0;
  double best_gain = -1;
  for (Ladder& ladder : ladders) {
    const Option& now = ladder.options[ladder.taken];
    const double sensitivity = sensitivities.at(ladder.spec.name);
    for (size_t index = ladder.taken + 1; index < ladder.options.size(); ++index) {
      const uint64_t bytes = ladder.options[index].bytes - now.bytes;
      const double gain =
          sensitivity * (now.error - ladder.options[index].error) / static_cast<double>(bytes + 1);
      if (bytes <= room && gain > best_gain)
        std::tie(best, best_option, best_gain) = std::tuple(&ladder, index, gain);
    }
  }
  if (best == nullptr) return false;
  room -= best->options[best_option].bytes - best->options[best->taken].bytes;
  best->taken = best_option;
  return true;
}

/// Rounded up, so that it can be given as the size.
std::string size_to_ask_for(uint64_t bytes) {
  const uint64_t unit = bytes < 10'000'000 ? 1000 : 1'000'000;
  return concat(divide_up(bytes, unit), unit == 1000 ? "kB" : "MB");
}

/// What the smallest plan leaves of the recipe's size. Throws if it does not fit.
uint64_t spare_bytes(const Job& job, const Plan& smallest) {
  const uint64_t size = job.recipe.size.value_or(0);
  const uint64_t least = planned_bytes(job, smallest);
  if (least <= size) return size - least;
  fail(ErrorKind::invalid_argument, job.source.checkpoint().source.name, " does not fit in ", size,
       " bytes; the smallest `size` that can be met is ", size_to_ask_for(least), " (", least,
       " bytes)");
}

}  // namespace

Names projection_names(const ModelSpec& spec) {
  Names names;
  for (const TensorSpec& tensor : tensor_specs(spec)) {
    if (tensor.role == Role::projection) names.insert(tensor.name);
  }
  return names;
}

Names least_sensitive(const ModelSpec& spec, const Sensitivities& sensitivities, double fraction) {
  std::vector<TensorSpec> tensors = tensor_specs(spec);
  std::erase_if(tensors, [](const TensorSpec& one) { return one.role != Role::projection; });
  const auto weights = [](const TensorSpec& one) {
    return static_cast<double>(one.rows) * static_cast<double>(one.cols);
  };
  std::multimap<double, const TensorSpec*> ranking;
  double left = 0;
  for (const TensorSpec& one : tensors) {
    ranking.emplace(sensitivities.at(one.name) / weights(one), &one);
    left += fraction * weights(one);
  }
  Names chosen;
  for (const auto& [cost, one] : ranking) {
    if (left < weights(*one) / 2) break;
    chosen.insert(one->name);
    left -= weights(*one);
  }
  return chosen;
}

Plan first_plan(Job& job, const Names& pruned) {
  Plan plan = plan_of(ladders_of(job, pruned));
  if (job.recipe.size) std::ignore = spare_bytes(job, plan);
  return plan;
}

Plan plan_for_size(Job& job, const Names& pruned, const Sensitivities& sensitivities) {
  const uint64_t size = job.recipe.size.value_or(0);
  const std::vector<Ladder> lowest = ladders_of(job, pruned);
  // The index and the padding grow a little with the tensors, so the room may have to shrink.
  for (uint64_t room = spare_bytes(job, plan_of(lowest));;) {
    std::vector<Ladder> ladders = lowest;
    uint64_t left = room;
    while (climb(ladders, sensitivities, left)) {
    }
    Plan plan = plan_of(ladders);
    const uint64_t bytes = planned_bytes(job, plan);
    if (bytes <= size) return plan;
    room -= std::min(room, left + bytes - size);
    if (room == 0) return plan_of(lowest);
  }
}

uint64_t planned_bytes(const Job& job, const Plan& plan) {
  return file_bytes(job.source.checkpoint(), job.text, job.recipe, [&](const ModelTensor& tensor) {
    if (const auto found = plan.find(tensor.spec.name); found != plan.end()) {
      return found->second.encoding;
    }
    const Encoding stored = tensor.tensor.encoding;
    const Dtype dtype = choose_dtype(job.recipe, job.model.spec(), tensor.spec.role, stored);
    return info(dtype).is_integer ? stored : Encoding{dtype};
  });
}

}  // namespace lacuna
