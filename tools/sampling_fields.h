// The settings of a generation, as requests and Modelfiles name them. These throw an Error that
// names the field at fault.
#pragma once

#include <lacuna/lacuna.hpp>

#include "formats/base/json_field.h"

namespace lacuna {

/// The members of an object that say how tokens are picked, and where an answer ends.
void read_sampling(const JsonField& json, GenerateOptions& options, double highest_temperature = 2);

/// Ollama's `options`, or a Modelfile's parameters. Refuses one that would change the answer, and
/// that Lacuna lacks. Those that are only about Ollama's own running are passed over.
void read_ollama_options(const JsonField& json, GenerateOptions& options);

}  // namespace lacuna
