#include "engine/compress/calibration/pruning_costs.h"

#include "engine/compress/calibration/prune.h"
#include "engine/compress/calibration/residual_stream.h"
#include "engine/compress/probe.h"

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

InputStatistics measure_inputs(ResidualStream& stream, const LayerWeights& weights, Stage stage,
                               Backend& backend) {
  Matrix products = gram(transposed(stream.input(weights, 0, stage)), backend);
  for (size_t chunk = 1; chunk < stream.chunks(); ++chunk) {
    products += gram(transposed(stream.input(weights, chunk, stage)), backend);
  }
  return InputStatistics(std::move(products));
}

}  // namespace

Sensitivities measure_pruning_costs(Job& job, const Chunks& chunks) {
  const LoadedModel& model = job.model;
  const std::vector<LayerWeights>& layers = model.weights().layers;
  const auto count = static_cast<Index>(std::min(kStatisticsChunks, chunks.size()));
  ResidualStream stream(model, {chunks.begin(), chunks.begin() + count}, job.backend);
  Probe probe(model, probe_text(chunks), job.backend);
  const auto progress =
      job.reporter.start("Ranking the tensors", static_cast<double>(layers.size()));
  Sensitivities costs;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const std::vector<ProjectionSpec> parts = projections_of(model.spec(), layer);
    std::optional<InputStatistics> inputs;
    for (size_t part = 0; part < parts.size(); ++part) {
      if (!inputs || parts[part].stage != parts[part - 1].stage) {
        if (parts[part].stage == Stage::gate_up) stream.pass_half(layers[layer]);
        inputs = measure_inputs(stream, layers[layer], parts[part].stage, job.backend);
      }
      const Matrix pruned =
          prune_roughly(decode_matrix((layers[layer].*parts[part].member).weights),
                        job.recipe.sparsity, *inputs, job.backend);
      const std::string name = parts[part].stem + ".weight";
      costs[name] = probe.divergence_with({{name, view_of(pruned)}});
      progress->advance(1 / static_cast<double>(parts.size()));
    }
    stream.pass_half(layers[layer]);
  }
  return costs;
}

}  // namespace lacuna
