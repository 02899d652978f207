#include "engine/compress/probe.h"

#include <numeric>
#include <utility>

#include "kernels/softmax.h"

namespace lacuna {
namespace {

/// The first tokens of a text are not like the others.
size_t judged_tokens(size_t length) { return length - length / 4; }

}  // namespace

Probe::Probe(const LoadedModel& model, Chunks chunks, Backend& backend)
    : model_(model),
      backend_(backend),
      chunks_(std::move(chunks)),
      decoder_(model.decoder()),
      runner_(model.spec(), decoder_, {rows_, length_}, backend, arena_) {
  sequences_.reserve(chunks_.size());
  while (sequences_.size() < chunks_.size()) {
    sequences_.emplace_back(decoder_.needs.cache, CacheLimits{KvType::fp16, length_, length_},
                            pages_, arena_);
  }
  predict(original_, {}, [this] {
    const float* residual = runner_.residual();
    residuals_.emplace_back(residual, residual + rows_ * model_.spec().hidden_size);
    return true;
  });
}

uint64_t Probe::bytes(const ModelSpec& spec, size_t chunks, size_t length, Backend& backend) {
  const uint64_t logits = uint64_t{2} * judged_tokens(length) * spec.vocabulary;
  const uint64_t residuals = uint64_t{spec.layers.size()} * length * spec.hidden_size;
  return memory_needed(spec, {length, chunks, KvType::fp16}, backend) +
         chunks * (logits + residuals) * sizeof(float);
}

double Probe::divergence_with(const Replacements& replacements) {
  const ModelSpec& spec = model_.spec();
  auto next = model_.checkpoint().tensors.begin();
  std::optional<size_t> first_layer = spec.layers.size() - 1;
  decoder_ = Decoder(spec, [&](const TensorSpec& wanted) {
    const Tensor& own = next++->tensor;
    const auto found = replacements.find(wanted.name);
    if (found == replacements.end()) return own;
    // An embedding has no layer, and comes before all.
    if (wanted.role != Role::head)
      first_layer = std::min(first_layer, layer_of(wanted.name, spec.names));
    return found->second;
  });
  // A layer may read the cache of an earlier one, which the last probe must not have changed.
  const std::optional<size_t> changed = std::exchange(changed_from_, first_layer);
  const auto shares = [](const AttentionSpec& attention) {
    return attention.kv_source.has_value();
  };
  if (spec.any_attention(shares)) first_layer = std::min(first_layer, changed);
  predict(changed_, first_layer ? Runner::Shortcut{*first_layer, residuals_[*first_layer].data()}
                                : Runner::Shortcut{});

  const size_t width = spec.vocabulary;
  std::vector<double> divergences(original_.size() / width);
  backend_.pool.for_each(divergences.size(), [&](size_t row) {
    divergences[row] = Distribution({&original_[row * width], width})
                           .divergence_of(Distribution({&changed_[row * width], width}));
  });
  const double sum = std::accumulate(divergences.begin(), divergences.end(), 0.0);
  return std::isfinite(sum) ? std::max(sum, 0.0) / static_cast<double>(divergences.size()) : 1e30;
}

void Probe::predict(std::vector<float>& logits, Runner::Shortcut shortcut,
                    const std::function<bool()>& before_layer) {
  const size_t wanted = judged_tokens(length_);
  std::vector<Work> works;
  for (size_t i = 0; i < chunks_.size(); ++i) {
    sequences_[i].rewind(0);
    sequences_[i].append(chunks_[i]);
    works.push_back({&sequences_[i], length_, wanted});
  }
  logits.resize(works.size() * wanted * model_.spec().vocabulary);
  runner_.run(works, logits.data(), before_layer, shortcut);
}

}  // namespace lacuna
