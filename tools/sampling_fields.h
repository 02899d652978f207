// The settings of a generation, as requests and Modelfiles name them. These throw an Error that
// names the field at fault.
#pragma once

#include <lacuna/lacuna.hpp>

#include "formats/base/json_field.h"
#include "formats/base/reporter.h"

namespace lacuna {

/// The members of an object that say how tokens are picked, and where an answer ends.
void read_sampling(const JsonField& json, GenerateOptions& options, double highest_temperature = 2);

/// Ollama's `options`, or a Modelfile's parameters. Refuses one that would change the answer, and
/// that Lacuna lacks. Those that are only about Ollama's own running are passed over.
void read_ollama_options(const JsonField& json, GenerateOptions& options);

/// Those of a Modelfile's parameters that the above takes. No user can mend the others, so they are
/// left out, each with a warning.
Json followed_parameters(
    const Json& parameters, const Warn& warn = [](const std::string& /*message*/) {});

}  // namespace lacuna
