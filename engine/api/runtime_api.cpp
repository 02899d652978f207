// The functions of the C API that take a runtime.

#include "engine/api/boundary.h"

using namespace lacuna;
using namespace lacuna::api;

lacuna_status lacuna_runtime_open(const lacuna_runtime_options* options, lacuna_runtime** runtime) {
  return guarded([&] {
    required(runtime, "runtime") = nullptr;
    const auto given = read_options<lacuna_runtime_options>(options, LACUNA_RUNTIME_OPTIONS_INIT);
    constexpr size_t kUsualModels = 4;
    *runtime = new lacuna_runtime{std::make_shared<Resources>(
        given.threads, given.memory, given.models != 0 ? given.models : kUsualModels)};
  });
}

void lacuna_runtime_close(lacuna_runtime* runtime) { delete runtime; }

lacuna_status lacuna_runtime_get_info(const lacuna_runtime* runtime, lacuna_runtime_info* info) {
  return guarded([&] {
    Resources& shared = *required(runtime, "runtime").shared;
    const auto [budget, taken] = shared.ledger.balance();
    write_info(info, {.struct_size = 0,
                      .threads = shared.pool.size(),
                      .memory_budget = budget,
                      .memory_taken = taken});
  });
}
