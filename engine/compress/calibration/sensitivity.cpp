#include "engine/compress/calibration/sensitivity.h"

#include <algorithm>

#include "engine/compress/calibration/prune.h"
#include "engine/compress/calibration/residual_stream.h"
#include "kernels/softmax.h"
#include "tools/cli/terminal.h"

namespace lacuna {
namespace {

constexpr size_t kProbeChunks = 4;
constexpr size_t kProbeLength = 128;
constexpr size_t kStatisticsChunks = 16;

/// Compares the predictions of a changed model with the original's.
class Probe {
 public:
  Probe(const LoadedModel& model, const Chunks& chunks, Processor processor)
      : weights(model.weights()),
        width_(model.config().vocabulary),
        length_(std::min(kProbeLength, chunks[0].size())),
        chunks_(chunks.end() - static_cast<Index>(std::min(kProbeChunks, chunks.size())),
                chunks.end()),
        decoder_(model.config(), weights, processor, length_, CacheType::fp16),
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
      decoder_.run(Tokens(chunks_[i]).first(length_), 0, wanted, &logits[i * wanted * width_]);
    }
    return logits;
  }

  size_t width_;
  size_t length_;
  Chunks chunks_;
  Decoder decoder_;
  std::vector<float> original_;
};

struct Candidate {
  size_t layer;
  size_t part;
  double weights;
  double cost;  ///< For each weight.
};

InputStatistics measure_inputs(Stream& stream, const LayerWeights& weights, Stage stage,
                               Processor processor) {
  Matrix products = gram(transposed(stream.input(weights, 0, stage)), processor);
  for (size_t chunk = 1; chunk < stream.chunks(); ++chunk) {
    products += gram(transposed(stream.input(weights, chunk, stage)), processor);
  }
  return InputStatistics(std::move(products));
}

std::vector<Candidate> rank(const LoadedModel& model, const Chunks& chunks, Pattern pattern,
                            Processor processor) {
  const std::vector<LayerWeights>& layers = model.weights().layers;
  const auto count = static_cast<Index>(std::min(kStatisticsChunks, chunks.size()));
  Stream stream(model.config(), model.weights().embedding, {chunks.begin(), chunks.begin() + count},
                processor);
  Probe probe(model, chunks, processor);
  Progress progress("Ranking the tensors", static_cast<double>(layers.size() * kParts.size()));
  std::vector<Candidate> candidates;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    std::optional<InputStatistics> inputs;
    for (size_t part = 0; part < kParts.size(); ++part) {
      if (!inputs || kParts[part].stage != kParts[part - 1].stage) {
        if (kParts[part].stage == Stage::gate_up) stream.pass_half(layers[layer]);
        inputs = measure_inputs(stream, layers[layer], kParts[part].stage, processor);
      }
      Tensor& tensor = (probe.weights.layers[layer].*kParts[part].member).weights;
      const Matrix pruned = prune_roughly(decode_matrix(tensor), pattern, *inputs, processor);
      const Tensor original = std::exchange(tensor, view_of(pruned));
      const auto size = static_cast<double>(pruned.size());
      const double divergence = probe.divergence();
      candidates.push_back(
          {layer, part, size, std::isfinite(divergence) ? divergence / size : 1e30});
      tensor = original;
      progress.advance(1);
    }
    stream.pass_half(layers[layer]);
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::cost);
  return candidates;
}

}  // namespace

std::vector<PrunedParts> choose_pruned_parts(const LoadedModel& model, const Chunks& chunks,
                                             Pattern pattern, double fraction,
                                             Processor processor) {
  std::vector<PrunedParts> chosen(model.config().layers.size());
  if (pattern.m == 0 || fraction == 0) return chosen;
  if (fraction == 1) {
    for (PrunedParts& parts : chosen) parts.fill(true);
    return chosen;
  }
  const std::vector<Candidate> candidates = rank(model, chunks, pattern, processor);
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
