#include "tools/hub/name.h"

#include <algorithm>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/weights/encoding.h"
#include "tools/cli/suggestion.h"

namespace lacuna {

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= 128 && name[0] != '.' && name[0] != '-' &&
         std::ranges::all_of(name, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

bool is_hub_name(std::string_view text) {
  std::string_view repository = take_until(text, ':');
  const std::string_view owner = take_until(repository, '/');
  return is_plain_name(owner) && is_plain_name(repository);
}

HubName parse_hub_name(std::string_view text) {
  if (!is_hub_name(text)) {
    fail(ErrorKind::invalid_argument, quote(text),
         " is not a hub name; expected one like HuggingFaceTB/SmolLM2-135M-Instruct");
  }
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {std::string(text), ""};
  HubName name{std::string(text.substr(0, colon)), lower_case(text.substr(colon + 1))};
  std::vector<std::string> types = writable_dtypes();
  types.emplace(types.begin(), kExactType);
  if (name.type == kPartialType) name.type = kExactType;
  if (std::ranges::count(types, name.type) != 0) return name;
  std::string listed;
  for (const std::string& type : types) listed += concat(listed.empty() ? "" : ", ", type);
  fail(ErrorKind::invalid_argument, name.repository, ": the type ", quote(name.type),
       " is none of ", listed, did_you_mean(name.type, types));
}

}  // namespace lacuna
