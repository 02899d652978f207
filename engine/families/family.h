// From the keys of transformers' config.json to a spec, and back.
#pragma once

#include "engine/families/config_reader.h"

namespace lacuna {

/// A key of Lacuna's own, in the config of a converted file.
constexpr const char* kLacksHeadKey = "lacks_lm_head";

/// Throws for a `model_type` that has no reader.
void expect_known_family(std::string_view name);

/// Refuses a setting that changes the mathematics and is not implemented. Of a model with a vision
/// or an audio tower, it reads the text model.
ModelSpec read_spec(const JsonField& whole, TensorHints hints = {});

/// What `read_spec` reads back as `spec`.
Json write_config(const ModelSpec& spec);

}  // namespace lacuna
