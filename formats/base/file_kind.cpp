#include "formats/base/file_kind.h"

#include <algorithm>
#include <string>

#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

bool is_web_page(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), text.size()));
  const std::string start = lower_case(text.substr(0, 16));
  return start.starts_with("<!doctype html") || start.starts_with("<html");
}

}  // namespace

void refuse_foreign_file(Bytes bytes, std::string_view expected) {
  const std::string_view text = as_text(bytes).substr(0, 1024);
  const auto refuse = [expected](std::string_view found, std::string_view remedy) {
    fail(ErrorKind::malformed, "expected ", expected, ", found ", found, "; ", remedy);
  };
  if (text.empty()) refuse("an empty file", "copy or download it again");
  if (text.starts_with("version https://git-lfs")) {
    refuse("a Git LFS pointer", "fetch the real file with `git lfs pull`");
  }
  if (text.starts_with("GGUF")) {
    refuse("a GGUF file", "name it as the model itself");
  }
  if (text.starts_with("PK\x03\x04")) {
    refuse("a ZIP archive or PyTorch checkpoint", "unpack it, or get the model as safetensors");
  }
  if (is_web_page(text)) refuse("an HTML page", "download the file itself, not the page about it");
}

}  // namespace lacuna
