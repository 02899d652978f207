// owner/name, owner/name:TYPE, owner/name:Q4_K_M and owner/name/FILE.gguf, each perhaps after
// hf.co/.
#pragma once

#include <string>

namespace lacuna {

constexpr std::string_view kUsualType = "int8";
constexpr std::string_view kExactType = "exact";      ///< The download itself.
constexpr std::string_view kPartialType = "partial";  ///< The same, while it is unfinished.
constexpr std::string_view kGgufType = "gguf";
constexpr std::string_view kGgufExtension = ".gguf";

struct HubName {
  std::string repository;  ///< owner/name
  std::string type = {};   ///< Empty if none was given, and for a GGUF file.
  std::string file = {};   ///< A GGUF file's path in the repository. Of split files, the first.
  std::string tag = {};    ///< Such as Q4_K_M. It stands for a GGUF file that is yet to be found.
};

std::string text_of(const HubName& name);

/// A sentence on how to name a GGUF file.
std::string advice_on_gguf(std::string_view repository);

/// Safe both in a URL and as the name of a file.
bool is_plain_name(std::string_view name);

/// Whether the text has the form, whatever the type.
bool is_hub_name(std::string_view text);
HubName parse_hub_name(std::string_view text);

}  // namespace lacuna
