#pragma once

#include <lacuna/lacuna.hpp>

#include "tools/hub/ollama_store.h"

namespace lacuna {

/// What one request is read against.
struct ServedModel {
  const Model& model;
  std::string name;
  bool is_named;  ///< Or else it only stands in, as the server's one model.
  size_t context;
  /// These rank below the request.
  GenerateOptions defaults;
  Modelfile modelfile;
  bool forbids_thinking;
  std::string client;  ///< It tells apart those who may share no cache.
};

}  // namespace lacuna
