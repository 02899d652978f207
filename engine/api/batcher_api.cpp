// The functions of the C API that take a batcher.

#include "engine/api/handles.h"

using namespace lacuna;
using namespace lacuna::api;

lacuna_status lacuna_batcher_open(const lacuna_model* model, const lacuna_session_options* options,
                                  size_t places, lacuna_batcher** batcher) {
  constexpr size_t kDefaultSlots = 4;
  return guarded([&] {
    required(batcher, "batcher") = nullptr;
    const auto& loaded = required(model, "model").loaded;
    InstanceOptions settings = read_instance_options(options);
    settings.sequences = places != 0 ? places : kDefaultSlots;
    *batcher = new lacuna_batcher{loaded, Instance(*loaded, settings)};
  });
}

void lacuna_batcher_close(lacuna_batcher* batcher) {
  if (batcher == nullptr) return;
  batcher->is_stepping = batcher->is_closing = true;
  // If one request's `on_end` throws, the others must still get theirs.
  while (guarded([&] { batcher->scheduler.cancel_all(); }) != LACUNA_OK) {
  }
  delete batcher;
}

lacuna_status lacuna_batcher_get_info(const lacuna_batcher* batcher, lacuna_batcher_info* info) {
  return guarded([&] {
    const Instance& instance = required(batcher, "batcher").instance;
    write_info(info, {.struct_size = 0,
                      .places = instance.capacity().sequences,
                      .context = instance.capacity().context,
                      .threads = instance.backend().pool.size(),
                      .isa = instance.backend().tier.name,
                      .unfinished = batcher->scheduler.unfinished(),
                      .cache_type = static_cast<size_t>(instance.capacity().cache_type),
                      .cache_bytes = instance.pages().used_bytes(),
                      .cache_budget = instance.capacity().page_budget,
                      .memory_reserved = instance.reserved_bytes()});
  });
}

lacuna_status lacuna_batcher_submit(lacuna_batcher* batcher, const lacuna_token* prompt,
                                    size_t count, const lacuna_generate_options* options,
                                    lacuna_on_end on_end) {
  return guarded([&] {
    Scheduler& scheduler = open_scheduler_of(batcher);
    GenerationRequest request =
        read_request(options, *batcher->model, required(prompt, count, "prompt"));
    void* user_data = read_options<lacuna_generate_options>(options, {}).user_data;
    request.on_end = [on_end, user_data](const GenerationReport& report) {
      if (on_end == nullptr) return;
      const lacuna_result result = result_of(report);
      on_end(user_data, status_of(report), &result);
    };
    scheduler.submit(std::move(request));
  });
}

lacuna_status lacuna_batcher_step(lacuna_batcher* batcher, size_t* unfinished) {
  return guarded([&] {
    if (required(batcher, "batcher").is_stepping) {
      fail(ErrorKind::invalid_argument, "a batcher cannot step from its own callback");
    }
    const BusyScope busy(batcher->is_stepping);
    batcher->scheduler.step();
    if (unfinished != nullptr) *unfinished = batcher->scheduler.unfinished();
  });
}
