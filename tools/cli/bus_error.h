#pragma once

#include <string>

namespace lacuna {

/// Reading a mapped file that has been cut short raises SIGBUS. From now on, that ends the program
/// with one line about this model, and the status 1. Call it before any thread starts.
void explain_bus_errors(const std::string& model);

}  // namespace lacuna
