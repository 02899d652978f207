#pragma once

#include "engine/families/family.h"
#include "engine/load/read_text_files.h"

namespace lacuna {

/// What the index of a version-2 file says of its model.
inline Json model_index(const ModelSpec& spec, const TextFiles& text) {
  return Json::Object{{"architecture", spec.family},
                      {"config", write_config(spec)},
                      {"text", write_text_settings(text)}};
}

}  // namespace lacuna
