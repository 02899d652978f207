// Ollama has a converter of its own. Its files leave out what Ollama has in its code, and name some
// things otherwise. Each family amends its files to what llama.cpp's converter would have written.
#pragma once

#include "engine/families/common/gguf_keys.h"

namespace lacuna {

/// No key says so, and the signs differ with the converter's version.
bool is_made_by_ollama(const JsonField& metadata);

/// The keys of one architecture, and the means to change them.
class OllamaFile : public GgufKeys {
 public:
  OllamaFile(GgufFile& file, std::string_view architecture)
      : GgufKeys(file, architecture), amended_(file) {}

  [[nodiscard]] std::string tokenizer_model() const {
    return JsonField(amended_.metadata)["tokenizer.ggml.model"].string("");
  }

  void set(std::string_view key, Json value);
  void erase(std::string_view key) { set(key, {}); }
  /// Sets a key that the file lacks.
  void assume(std::string_view key, Json value);
  void rename(std::string_view key, std::string_view usual_key);

  void rename_tensors(std::string_view ending, std::string_view usual_ending);
  void leave_out_tensors(std::string_view start);

 private:
  GgufFile& amended_;
};

/// What all architectures need. An architecture's own amendments come after this.
void amend_common_keys(OllamaFile& file);

/// The converter derives the number of rotary channels from sizes that need not give it.
void rotate_whole_heads(OllamaFile& file);

}  // namespace lacuna
