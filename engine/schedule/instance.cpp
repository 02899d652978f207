#include "engine/schedule/instance.h"

#include <algorithm>

#include "engine/load/fingerprint.h"
#include "formats/base/os.h"

namespace lacuna {
namespace {

uint64_t draft_bytes(const InstanceOptions& options) {
  return options.draft ? options.draft->bytes_per_token() : 0;
}

Warn warner_of(const LoadedModel& model) {
  return [&model](const std::string& message) { model.warn(message); };
}

/// Threads that the caller counted are all used.
size_t decode_threads(const InstanceOptions& options) {
  return options.decode_threads != 0 ? options.decode_threads : options.threads;
}

}  // namespace

Instance::Instance(const LoadedModel& model, const InstanceOptions& options)
    : model_(model),
      backend_(options.isa, options.threads, decode_threads(options)),
      capacity_(fit_capacity(model.spec(), wanted_capacity(model, options),
                             model.bytes_per_token() + draft_bytes(options), options, backend_,
                             {os::available_memory(), os::free_memory()}, warner_of(model))),
      workspace_(model.spec(), model.decoder(), capacity_, backend_, arena_) {
  if (options.draft) {
    expect_same_vocabulary(model, *options.draft);
    if (2 * draft_bytes(options) > model.bytes_per_token()) {
      model.warn("the draft is over half the model's size, so it will seldom pay");
    }
    drafter_.emplace(options.draft, capacity_, backend_, arena_);
  }
  if (!options.prompt_cache.folder.empty() && options.prompt_cache.kept != KeptPrompts::off) {
    prompt_cache_.emplace(
        options.prompt_cache, [this] { return identity(); }, backend_, warner_of(model));
  }
  std::optional<uint64_t> free_memory = os::free_memory();
  if (free_memory) *free_memory -= std::min(*free_memory, draft_bytes(options));
  check_weights_fit(model, free_memory);
}

bool Instance::has_long_factors() const {
  return model_.spec().any_attention([this](const AttentionSpec& attention) {
    return attention.rope.takes_long_factors(capacity_.context);
  });
}

std::string Instance::identity() {
  constexpr int kRevision = 1;  // Grows when the same version computes or stores other bits.
  // Two kinds of CPU may have a tier of one name.
  return concat(LACUNA_VERSION, '.', kRevision, ' ', backend_.tier.name, ' ', 8 * sizeof(void*),
                ' ', integer_segment::kKeyOffset, ' ', info(capacity_.cache_type).name,
                has_long_factors() ? " long " : " short ",
                exact_fingerprint(model_.checkpoint(), backend_.pool));
}

SessionModel Instance::session_model() const {
  return {[this](uint32_t version) { return model_.fingerprint(version); }, has_long_factors(),
          backend_.kernels};
}

void Instance::restore(Bytes state) {
  restore_session(sequence(), session_model(), state);
  feed({});  // A cache of another kind is computed again.
}

void Instance::save(const std::function<uint8_t*(size_t)>& allocate) {
  feed({});  // A rewind may have left tokens pending.
  save_session(sequence(), session_model(), allocate);
}

}  // namespace lacuna
