// One pass of a model over some text, and what it shows of the input of each large tensor.
#pragma once

#include "engine/compress/evaluation.h"
#include "engine/compress/job.h"
#include "engine/compress/quick/moments.h"

namespace lacuna {

/// Large tensors that meet one input. A table that is only looked up is a group without one.
struct TensorGroup {
  std::vector<size_t> members;  ///< Their places in the checkpoint.
  size_t cols;
  bool has_input = true;
};

std::vector<TensorGroup> group_tensors(const ModelSpec& spec);

/// How much a pass measures.
struct PassSize {
  size_t chunks;
  size_t length;
  size_t window_cols;  ///< For Moments.
};

/// The moments of each group's input. A group without one has equal energies and no windows.
using Statistics = std::vector<Moments>;

/// Runs `model`, which has the job's spec, on the job's text, and on what it writes itself.
Statistics gather_statistics(const Job& job, const LoadedModel& model, PassSize size,
                             const std::string& task);
/// The private memory that this takes.
uint64_t gathering_bytes(Job& job, PassSize size);

void save_statistics(const std::filesystem::path& path, Statistics& statistics);
Statistics read_statistics(const std::filesystem::path& path, const ModelSpec& spec,
                           size_t window_cols);

}  // namespace lacuna
