#include "engine/compress/quick/sensitivity.h"

namespace lacuna {
namespace {

using Members = std::vector<const ModelTensor*>;

/// The tensors of a kind that its probe changes, spread over the layers.
constexpr size_t kSamplesOfKind = 6;

/// What a tensor's name has after its layer's number. Without a layer, it is a kind of its own.
std::string kind_of(const ModelTensor& tensor, const TensorNames& names) {
  const std::optional<size_t> layer = layer_of(tensor.spec.name, names);
  return tensor.spec.name.substr(layer ? layer_tensor_name(*layer, "", names).size() : 0);
}

/// The halves of the layers, and each other large tensor alone, in the order of use.
std::vector<Members> parts_of(const Checkpoint& checkpoint) {
  std::vector<Members> parts;
  std::optional<size_t> last_half;
  for (const ModelTensor& tensor : checkpoint.tensors) {
    if (is_small(tensor.spec.role)) continue;
    const std::optional<size_t> half = tensor.spec.half_layer;
    if (!half || half != last_half) parts.emplace_back();
    parts.back().push_back(&tensor);
    last_half = half;
  }
  return parts;
}

/// A sample of each kind that shares a part with others.
std::map<std::string, Members> sample_kinds(const std::vector<Members>& parts,
                                            const TensorNames& names) {
  std::map<std::string, Members> kinds;
  for (const Members& part : parts) {
    for (const ModelTensor* tensor : part) {
      if (part.size() > 1) kinds[kind_of(*tensor, names)].push_back(tensor);
    }
  }
  for (auto& [kind, all] : kinds) {
    Members sample(std::min(all.size(), kSamplesOfKind));
    for (size_t i = 0; i < sample.size(); ++i) {
      sample[i] = all[(2 * i + 1) * all.size() / (2 * sample.size())];
    }
    all = sample;
  }
  return kinds;
}

}  // namespace

Sensitivities measure_sensitivities(const Job& job, Probe& probe, const Coarsen& coarsen) {
  const TensorNames& names = job.model.spec().names;
  const std::vector<Members> parts = parts_of(job.model.checkpoint());
  const std::map<std::string, Members> kinds = sample_kinds(parts, names);
  const auto count = static_cast<double>(parts.size());
  // In passes over the model. The probe of a part starts at its layer.
  const auto progress = job.reporter.start("Probing the tensors",
                                           (count + 1) / 2 + static_cast<double>(kinds.size()));
  const auto measure = [&](const Members& members, double passes) {
    std::vector<PackedTensor> coarse;
    Replacements replacements;
    for (const ModelTensor* tensor : members) {
      replacements[tensor->spec.name] = coarse.emplace_back(coarsen(*tensor)).view();
    }
    const double divergence = probe.divergence_with(replacements);
    progress->advance(passes);
    return divergence;
  };

  std::map<std::string, double> shares;
  for (const auto& [kind, sample] : kinds) {
    shares[kind] = measure(sample, 1) / static_cast<double>(sample.size()) + 1e-12;
  }
  Sensitivities found;
  for (size_t index = parts.size(); index-- > 0;) {
    const double divergence = measure(parts[index], 1 - static_cast<double>(index) / count);
    const auto share = [&](const ModelTensor* tensor) {
      return parts[index].size() == 1 ? 1 : shares.at(kind_of(*tensor, names));
    };
    double all_shares = 0;
    for (const ModelTensor* tensor : parts[index]) all_shares += share(tensor);
    for (const ModelTensor* tensor : parts[index]) {
      found[tensor->spec.name] = divergence * share(tensor) / all_shares;
    }
  }
  return found;
}

}  // namespace lacuna
