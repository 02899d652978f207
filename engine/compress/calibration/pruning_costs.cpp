#include "engine/compress/calibration/pruning_costs.h"

#include "engine/compress/calibration/prune.h"
#include "engine/compress/calibration/residual_stream.h"

namespace lacuna {
namespace {

constexpr size_t kRankingChunks = 4;
constexpr size_t kProbeLength = 128;
constexpr size_t kStatisticsChunks = 16;

Chunks probe_text(const Chunks& chunks) {
  Chunks last(chunks.end() - static_cast<Index>(std::min(kRankingChunks, chunks.size())),
              chunks.end());
  for (std::vector<Token>& chunk : last) chunk.resize(std::min(kProbeLength, chunk.size()));
  return last;
}

InputStatistics measure_inputs(ResidualStream& stream, const TensorSpec& projection,
                               Backend& backend) {
  Matrix products = gram(transposed(stream.input(projection, 0)), backend);
  for (size_t chunk = 1; chunk < stream.chunks(); ++chunk) {
    products += gram(transposed(stream.input(projection, chunk)), backend);
  }
  return InputStatistics(std::move(products));
}

}  // namespace

Sensitivities measure_pruning_costs(Job& job, const Chunks& chunks) {
  const LoadedModel& model = job.model;
  const size_t layers = model.spec().layers.size();
  const auto count = static_cast<Index>(std::min(kStatisticsChunks, chunks.size()));
  ResidualStream stream(model, {chunks.begin(), chunks.begin() + count}, job.backend);
  Probe probe(model, probe_text(chunks), job.backend);
  const auto progress = job.reporter.start("Ranking the tensors", static_cast<double>(layers));
  Sensitivities costs;
  for (size_t layer = 0; layer < layers; ++layer) {
    const std::vector<TensorSpec> parts = projections_of(model, layer);
    std::optional<InputStatistics> inputs;
    for (size_t index = 0; index < parts.size(); ++index) {
      const TensorSpec& part = parts[index];
      if (index != 0 && part.half_layer != parts[index - 1].half_layer) stream.pass_half();
      if (!inputs || part.input == part.name) inputs = measure_inputs(stream, part, job.backend);
      const Matrix pruned = prune_roughly(decode_matrix(model.checkpoint().find(part.name)->tensor),
                                          job.recipe.sparsity, *inputs, job.backend);
      costs[part.name] = probe.divergence_with({{part.name, view_of(pruned)}});
      progress->advance(1 / static_cast<double>(parts.size()));
    }
    stream.pass_half();
  }
  return costs;
}

}  // namespace lacuna
