#include "engine/schedule/instance.h"

#include <algorithm>

#include "engine/load/fingerprint.h"
#include "formats/base/os.h"

namespace lacuna {
namespace {

uint64_t draft_bytes(const InstanceOptions& options) {
  return options.draft ? options.draft->bytes_per_token() : 0;
}

/// Beside other models, its tokenizer counts too, since no margin could cover all of theirs.
uint64_t resident_bytes(const LoadedModel& model, const InstanceOptions& options) {
  constexpr uint64_t kTokenizerBytesPerToken = 256;
  return model.bytes_per_token() +
         (options.runtime ? kTokenizerBytesPerToken * model.spec().vocabulary : 0);
}

Warn warner_of(const LoadedModel& model) {
  return [&model](const std::string& message) { model.warn(message); };
}

Backend backend_of(const InstanceOptions& options) {
  if (options.runtime && (options.threads != 0 || options.memory != 0)) {
    fail(ErrorKind::invalid_argument,
         "with a runtime, set `threads` and `memory` in its options instead");
  }
  auto runtime = options.runtime ? options.runtime
                                 : std::make_shared<Resources>(options.threads, options.memory);
  // Threads that the caller counted are all used.
  const size_t counted = runtime->has_counted_threads ? runtime->pool.size() : 0;
  return {options.isa, std::move(runtime),
          options.decode_threads != 0 ? options.decode_threads : counted};
}

}  // namespace

Instance::Instance(const LoadedModel& model, const InstanceOptions& options)
    : model_(model),
      backend_(backend_of(options)),
      capacity_(fit_capacity(model.spec(), wanted_capacity(model, options),
                             resident_bytes(model, options) + draft_bytes(options), options,
                             backend_, backend_.runtime->ledger.free_without_shares(),
                             warner_of(model))),
      footprint_(footprint_of(model.spec(), capacity_, backend_)),
      share_(reserve_memory(options)),
      workspace_(model.spec(), model.decoder(), capacity_, backend_, arena_) {
  runner().head().allow_screening(options.screening, share_,
                                  [this](uint64_t bytes) { return can_spare(bytes); });
  workspace_.pages.on_refusal([this] { backend_.runtime->ledger.drop_extras(); });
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

MemoryLedger::Share Instance::reserve_memory(const InstanceOptions& options) {
  MemoryLedger::Weights weights{{&model_, resident_bytes(model_, options)}};
  uint64_t bytes = footprint_.fixed + footprint_.of_sequence;
  if (const LoadedModel* draft = options.draft.get()) {
    weights.emplace(draft, draft_bytes(options));
    bytes += memory_needed(draft->spec(), Drafter::capacity_beside(*draft, capacity_), backend_);
  }
  return {backend_.runtime->ledger, std::move(weights), bytes};
}

bool Instance::claim_pages(uint64_t bytes) {
  bytes = std::max(bytes, footprint_.of_sequence);
  if (!share_.borrow(bytes - footprint_.of_sequence)) return false;
  workspace_.pages.shrink_to(bytes);
  return true;
}

bool Instance::can_spare(uint64_t bytes) const {
  const uint64_t limit = backend_.runtime->ledger.limit();
  const uint64_t most_taken = share_.reserved() + capacity_.page_budget - footprint_.of_sequence;
  const uint64_t free = os::free_memory().value_or(UINT64_MAX);
  return (limit == 0 || most_taken + bytes <= limit) &&
         model_.bytes_per_token() + 2 * bytes <= free &&
         2 * bytes <= os::available_memory().value_or(UINT64_MAX) &&
         share_.has_room_for_extra(bytes);
}

bool Instance::has_long_factors() const {
  return model_.spec().any_attention([this](const AttentionSpec& attention) {
    return attention.rope.takes_long_factors(capacity_.context);
  });
}

std::string Instance::identity() {
  constexpr int kRevision = 3;  // Grows when the same version computes or stores other bits.
  const std::lock_guard turn(backend_.turn);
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
