// The keys of rotary embedding.
#pragma once

#include "engine/families/common/config_reader.h"

namespace lacuna {

/// What transformers makes of a family's rope keys.
struct RopeDefaults {
  double theta = 10000;
  std::optional<double> fraction = std::nullopt;  ///< None: it has no partial rotary embedding.
  size_t original_context = 0;                    ///< 0: the trained one.
  bool yarn_is_longrope = false;
  bool partial_is_proportional = false;  ///< If the type is `default`.
  const char* parameters = "{}";         ///< As JSON, for a config that has no `rope_parameters`.
};

/// What YaRN multiplies the channels by. The last two count only if neither is 0.
double yarn_amplitude(double factor, double mscale = 0, double mscale_all_dim = 0);

/// One embedding for all layers. They must have their heads.
void read_rope(ConfigReader& config, const RopeDefaults& defaults, ModelSpec& spec);

/// One for the layers with a window, and one for the others.
void read_rope_by_layer_type(ConfigReader& config, const RopeDefaults& sliding,
                             const RopeDefaults& full, ModelSpec& spec);

}  // namespace lacuna
