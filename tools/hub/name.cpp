#include "tools/hub/name.h"

#include <algorithm>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/gguf/reader.h"
#include "formats/weights/encoding.h"
#include "tools/suggestion.h"

namespace lacuna {
namespace {

/// What Ollama takes if a name has no tag.
constexpr std::string_view kUsualTag = "Q4_K_M";

std::string_view without_host(std::string_view text) {
  for (const std::string_view host :
       {"hf.co/", "huggingface.co/", "https://hf.co/", "https://huggingface.co/"}) {
    if (text.starts_with(host)) return text.substr(host.size());
  }
  return text;
}

/// llama.cpp's names of types, perhaps after a maker's mark, or the whole name of a file.
bool is_gguf_tag(std::string_view lower) {
  if (!is_plain_name(lower)) return false;
  if (lower.ends_with(kGgufExtension)) return true;
  lower.remove_prefix(lower.rfind('-') + 1);
  const size_t digit = lower.find_first_of("0123456789");
  const std::string_view letters = lower.substr(0, digit);
  return digit != std::string_view::npos && (letters == "q" || letters == "iq" || letters == "tq" ||
                                             letters == "f" || letters == "mxfp");
}

/// Empty if the name means no GGUF file.
std::string_view tag_of(std::string_view repository, bool has_host, std::string_view given) {
  const std::string type = lower_case(given);
  if (is_gguf_tag(type)) return given;
  if (lower_case(repository).find(kGgufType) == std::string::npos) return "";
  if (type == "bf16" || type == "fp16") return given;
  return type == "latest" || (has_host && type.empty()) ? kUsualTag : "";
}

}  // namespace

std::string text_of(const HubName& name) {
  return concat(name.repository, name.file.empty() ? "" : "/", name.file,
                name.type.empty() && name.tag.empty() ? "" : ":",
                name.tag.empty() ? name.type : name.tag);
}

std::string advice_on_gguf(std::string_view repository) {
  return concat("If it has GGUF files, name one, as in ", repository, "/FILE.gguf or ", repository,
                ':', kUsualTag);
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= 128 && name[0] != '.' && name[0] != '-' &&
         std::ranges::all_of(name, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

bool is_hub_name(std::string_view text) {
  constexpr size_t kLongestFolderName = 255;
  text = without_host(text);
  const std::string_view path = take_until(text, ':');
  size_t parts = 0;
  for (std::string_view rest = path; !rest.empty(); ++parts) {
    if (!is_plain_name(take_until(rest, '/'))) return false;
  }
  if (parts == 2) return !path.ends_with('/');
  return parts > 2 && path.ends_with(kGgufExtension) && path.size() <= kLongestFolderName;
}

HubName parse_hub_name(std::string_view text) {
  if (!is_hub_name(text)) {
    fail(ErrorKind::invalid_argument, quote(text),
         " is not a hub name; expected one like HuggingFaceTB/SmolLM2-135M-Instruct, or "
         "owner/name/FILE.gguf");
  }
  const bool has_host = without_host(text) != text;
  text = without_host(text);
  const bool has_type = text.find(':') != std::string_view::npos;
  const std::string_view path = take_until(text, ':');
  const size_t end = path.find('/', path.find('/') + 1);
  HubName name{std::string(path.substr(0, end)), lower_case(text)};
  if (end != std::string_view::npos) {
    name.file = gguf_part_names(std::string(path.substr(end + 1))).front();
    // The types that `list` shows for it are no harm.
    if (has_type && name.type != kGgufType && name.type != kExactType &&
        name.type != kPartialType && name.type != "latest") {
      fail(ErrorKind::invalid_argument, path, ": a GGUF file has its own type, so leave out ",
           quote(concat(':', text)), "; `lacuna convert` can change it");
    }
    name.type.clear();
    return name;
  }
  if (const std::string_view tag = tag_of(path, has_host, text); !tag.empty()) {
    return {.repository = name.repository, .tag = std::string(tag)};
  }
  if (name.type == "latest") return {name.repository};  // As Ollama's clients show no type.
  if (!has_type) return name;
  std::vector<std::string> types = writable_dtypes();
  types.emplace(types.begin(), kExactType);
  if (name.type == kPartialType) name.type = kExactType;
  if (std::ranges::count(types, name.type) != 0) return name;
  std::string listed;
  for (const std::string& type : types) listed += concat(listed.empty() ? "" : ", ", type);
  fail(ErrorKind::invalid_argument, name.repository, ": the type ", quote(name.type),
       " is none of ", listed, did_you_mean(name.type, types),
       lower_case(path).find(kGgufType) == std::string::npos ? "" : "\n  " + advice_on_gguf(path));
}

}  // namespace lacuna
