// How much of what an instance is asked for fits in memory.
#pragma once

#include "engine/cache/prompt_cache.h"
#include "engine/load/loaded_model.h"
#include "engine/model/workspace.h"

namespace lacuna {

struct InstanceOptions {
  size_t context = 0;  ///< 0: the model's, or less if memory is short.
  size_t threads = 0;
  std::string isa = {};
  std::optional<KvType> cache_type = std::nullopt;  ///< None: the one that suits the weights.
  size_t sequences = 1;
  size_t decode_threads = 0;  ///< 0: `threads`, or if that is 0 too, as many as prove fastest.
  std::shared_ptr<const LoadedModel> draft = nullptr;
  uint64_t memory = 0;  ///< For the weights and all else. 0: what is free.
  PromptCacheOptions prompt_cache = {};
  std::shared_ptr<Resources> runtime = nullptr;  ///< If set, it has the threads and the memory.
  Screening screening = Screening::where_it_pays;
};

/// Integer weights lose more than attention in integers does, but floats should stay exact.
inline KvType cache_type_of(const InstanceOptions& options, bool has_integer_weights) {
  return options.cache_type.value_or(has_integer_weights ? KvType::int8 : KvType::fp16);
}

/// What the options ask for, if memory is no limit.
Capacity wanted_capacity(const ModelSpec& spec, bool has_integer_weights,
                         const InstanceOptions& options);
/// The same, with the bases of its keys.
Capacity wanted_capacity(const LoadedModel& model, const InstanceOptions& options);

/// Chooses what the options leave open, or says why what they ask for cannot be had.
Capacity fit_capacity(const ModelSpec& spec, Capacity wanted, uint64_t weight_bytes,
                      const InstanceOptions& options, Backend& backend, FreeMemory free_memory,
                      const Warn& warn);

/// Warns if the weights that each token reads cannot all stay in memory, and names a type that can.
void check_weights_fit(const LoadedModel& model, std::optional<uint64_t> free_memory);

}  // namespace lacuna
