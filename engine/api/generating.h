// What sessions and batchers share: their options and their results, in C's terms and the engine's.
#pragma once

#include "engine/api/boundary.h"
#include "engine/schedule/instance.h"
#include "engine/tasks/generate/generation.h"

namespace lacuna::api {

InstanceOptions read_instance_options(const lacuna_session_options* given);

/// It keeps no pointer into its arguments but the model.
GenerationRequest read_request(const lacuna_generate_options* given, const LoadedModel& model,
                               Tokens prompt);

lacuna_result result_of(const GenerationReport& report);
/// Keeps the message of its failure, if it has one.
lacuna_status status_of(const GenerationReport& report);

/// Marks a handle as one whose callbacks may be running.
class BusyScope {
 public:
  explicit BusyScope(bool& is_busy) : is_busy_(is_busy) { is_busy_ = true; }
  BusyScope(const BusyScope&) = delete;
  BusyScope& operator=(const BusyScope&) = delete;
  ~BusyScope() { is_busy_ = false; }

 private:
  bool& is_busy_;
};

}  // namespace lacuna::api
