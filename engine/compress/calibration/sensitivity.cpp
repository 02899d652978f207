#include "engine/compress/calibration/sensitivity.h"

#include <algorithm>

#include "engine/compress/calibration/prune.h"
#include "engine/compress/calibration/residual_stream.h"
#include "kernels/softmax.h"

namespace lacuna {
namespace {

constexpr size_t kProbeChunks = 4;
constexpr size_t kProbeLength = 128;
constexpr size_t kStatisticsChunks = 16;

/// Compares the predictions of a changed model with the original's.
class Probe {
 public:
  Probe(const LoadedModel& model, const Chunks& chunks, Backend& backend)
      : weights(model.weights()),
        width_(model.spec().vocabulary),
        length_(std::min(kProbeLength, chunks[0].size())),
        chunks_(chunks.end() - static_cast<Index>(std::min(kProbeChunks, chunks.size())),
                chunks.end()),
        runner_(model.spec(), weights, {length_, length_}, backend, arena_),
        sequence_(model.spec(), {CacheType::fp16, length_, length_}, arena_),
        original_(predict()) {}

  double divergence() {
    const std::vector<float> logits = predict();
    double sum = 0;
    for (size_t first = 0; first < logits.size(); first += width_) {
      sum += Distribution({&original_[first], width_})
                 .divergence_of(Distribution({&logits[first], width_}));
    }
    return sum;
  }

  Weights weights;

 private:
  std::vector<float> predict() {
    const size_t wanted = length_ / 2;
    std::vector<float> logits(chunks_.size() * wanted * width_);
    for (size_t i = 0; i < chunks_.size(); ++i) {
      sequence_.rewind(0);
      sequence_.append(Tokens(chunks_[i]).first(length_));
      const Work work{&sequence_, length_, wanted};
      runner_.run({&work, 1}, &logits[i * wanted * width_]);
    }
    return logits;
  }

  size_t width_;
  size_t length_;
  Chunks chunks_;
  Arena arena_;
  Runner runner_;
  Sequence sequence_;
  std::vector<float> original_;
};

struct Candidate {
  size_t layer;
  size_t part;
  double weights;
  double cost;  ///< For each weight.
};

InputStatistics measure_inputs(ResidualStream& stream, const LayerWeights& weights, Stage stage,
                               Backend& backend) {
  Matrix products = gram(transposed(stream.input(weights, 0, stage)), backend);
  for (size_t chunk = 1; chunk < stream.chunks(); ++chunk) {
    products += gram(transposed(stream.input(weights, chunk, stage)), backend);
  }
  return InputStatistics(std::move(products));
}

std::vector<Candidate> rank(const LoadedModel& model, const Chunks& chunks, Pattern pattern,
                            Backend& backend, const Reporter& reporter) {
  const std::vector<LayerWeights>& layers = model.weights().layers;
  const auto count = static_cast<Index>(std::min(kStatisticsChunks, chunks.size()));
  ResidualStream stream(model, {chunks.begin(), chunks.begin() + count}, backend);
  Probe probe(model, chunks, backend);
  const auto progress = reporter.start("Ranking the tensors", static_cast<double>(layers.size()));
  std::vector<Candidate> candidates;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const std::vector<ProjectionSpec> parts = projections_of(model.spec(), layer);
    std::optional<InputStatistics> inputs;
    for (size_t part = 0; part < parts.size(); ++part) {
      if (!inputs || parts[part].stage != parts[part - 1].stage) {
        if (parts[part].stage == Stage::gate_up) stream.pass_half(layers[layer]);
        inputs = measure_inputs(stream, layers[layer], parts[part].stage, backend);
      }
      Tensor& tensor = (probe.weights.layers[layer].*parts[part].member).weights;
      const Matrix pruned = prune_roughly(decode_matrix(tensor), pattern, *inputs, backend);
      const Tensor original = std::exchange(tensor, view_of(pruned));
      const auto size = static_cast<double>(pruned.size());
      const double divergence = probe.divergence();
      candidates.push_back(
          {layer, part, size, std::isfinite(divergence) ? divergence / size : 1e30});
      tensor = original;
      progress->advance(1 / static_cast<double>(parts.size()));
    }
    stream.pass_half(layers[layer]);
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::cost);
  return candidates;
}

}  // namespace

std::vector<PrunedParts> choose_pruned_parts(const LoadedModel& model, const Chunks& chunks,
                                             Pattern pattern, double fraction, Backend& backend,
                                             const Reporter& reporter) {
  std::vector<PrunedParts> chosen;
  for (size_t layer = 0; layer < model.spec().layers.size(); ++layer) {
    chosen.emplace_back(projections_of(model.spec(), layer).size(),
                        pattern.m != 0 && fraction == 1);
  }
  if (pattern.m == 0 || fraction == 0 || fraction == 1) return chosen;
  const std::vector<Candidate> candidates = rank(model, chunks, pattern, backend, reporter);
  double left = 0;
  for (const Candidate& candidate : candidates) left += fraction * candidate.weights;
  for (const Candidate& candidate : candidates) {
    if (left < candidate.weights / 2) break;
    chosen[candidate.layer][candidate.part] = true;
    left -= candidate.weights;
  }
  return chosen;
}

}  // namespace lacuna
