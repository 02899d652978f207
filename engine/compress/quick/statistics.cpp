#include "engine/compress/quick/statistics.h"

#include <map>

#include "engine/compress/sample_text.h"
#include "engine/compress/saved_steps.h"
#include "formats/tbm/writer.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

/// So many texts share each pass over the weights, which makes writing nearly as fast as reading.
/// The sums depend on their order, so this must not depend on the memory.
constexpr size_t kTextsAtOnce = 16;

Statistics empty_statistics(const ModelSpec& spec, size_t window_cols) {
  Statistics statistics;
  for (const TensorGroup& group : group_tensors(spec)) {
    statistics.emplace_back(group.cols, group.has_input ? window_cols : 0);
  }
  return statistics;
}

InstanceOptions machine_of_pass(const Job& job, PassSize size) {
  InstanceOptions machine = job.machine;
  machine.context = size.length;
  return machine;
}

/// With all the logits, or the last layer and the head would see only one token.
void read_chunk(Instance& instance, Tokens chunk) {
  constexpr size_t kRows = 64;
  std::vector<float> logits(kRows * instance.model().spec().vocabulary);
  instance.sequence().rewind(0);
  for (size_t first = 0; first < chunk.size(); first += kRows) {
    const Tokens part = chunk.subspan(first, std::min(kRows, chunk.size() - first));
    instance.feed(part, part.size(), logits.data());
  }
}

}  // namespace

std::vector<TensorGroup> group_tensors(const ModelSpec& spec) {
  std::vector<TensorGroup> groups;
  const std::vector<TensorSpec> tensors = tensor_specs(spec);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorSpec& tensor = tensors[index];
    if (is_small(tensor.role)) continue;
    if (tensor.input.empty() || tensor.input == tensor.name) {
      groups.push_back(
          {{}, tensor.cols, tensor.role == Role::projection || is_head(spec, tensor.role)});
    }
    groups.back().members.push_back(index);
  }
  return groups;
}

Statistics gather_statistics(const Job& job, const LoadedModel& model, PassSize size,
                             const std::string& task) {
  Statistics statistics = empty_statistics(model.spec(), size.window_cols);
  std::map<std::string, Moments*> by_name;
  const std::vector<TensorGroup> groups = group_tensors(model.spec());
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const size_t member : groups[group].members) {
      by_name[model.checkpoint().tensors[member].spec.name] = &statistics[group];
    }
  }
  const uint64_t seed = job.recipe.calibration.seed;
  CalibrationSampler sampler(model, job.codec(), machine_of_pass(job, size), kTextsAtOnce, seed,
                             kVariedStyle);
  Chunks chunks;
  if (job.given_text) {
    // One warning of a short text is enough, and `calibrated` gives its own.
    const bool warns = size.window_cols != 0 && job.recipe.method == Method::quick;
    chunks = take_given_text(*job.given_text, job.source.codec().tokenizer(), sampler, size.chunks,
                             seed, warns ? job.reporter.warn : Reporter().warn);
  }
  Backend& backend = sampler.instance().backend();
  const Backend::Tap tap(backend,
                         [&](const std::string& tensor, const float* input, size_t tokens) {
                           by_name.at(tensor)->add(input, tokens, backend);
                         });
  const auto progress = job.reporter.start(task, static_cast<double>(size.chunks));
  for (const Tokens chunk : chunks) {
    read_chunk(sampler.instance(), chunk);
    progress->advance(1);
  }
  sampler.fill(chunks, size.chunks, *progress);
  for (Moments& moments : statistics) moments.finish(backend);
  return statistics;
}

uint64_t gathering_bytes(Job& job, PassSize size) {
  const ModelSpec& spec = job.model.spec();
  const size_t texts =
      CalibrationSampler::most_at_once(spec, machine_of_pass(job, size), kTextsAtOnce);
  uint64_t bytes = memory_needed(spec, {size.length, texts, KvType::fp16}, job.backend);
  for (const TensorGroup& group : group_tensors(spec)) {
    if (group.has_input) bytes += Moments::bytes_while_adding(group.cols, size.window_cols);
  }
  return bytes;
}

void save_statistics(const std::filesystem::path& path, Statistics& statistics) {
  TbmWriter writer(path, kNewestFormatVersion);
  for (size_t group = 0; group < statistics.size(); ++group) {
    const std::span<float> sums = statistics[group].sums();
    writer.add_tensor(concat(group), {}, 1, sums.size(),
                      {reinterpret_cast<const uint8_t*>(sums.data()), sums.size_bytes()});
  }
  writer.finish(Json::Object{});
}

Statistics read_statistics(const std::filesystem::path& path, const ModelSpec& spec,
                           size_t window_cols) {
  const Source saved = read_tensors(path);
  Statistics statistics = empty_statistics(spec, window_cols);
  for (size_t group = 0; group < statistics.size(); ++group) {
    const std::span<float> sums = statistics[group].sums();
    decode(saved_tensor(saved, group, 1, sums.size()), 0, 0, sums.size(), sums.data());
  }
  return statistics;
}

}  // namespace lacuna
