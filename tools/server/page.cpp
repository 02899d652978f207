#include "tools/server/page.h"

#include <algorithm>

#include "tools/server/page/files.h"

namespace lacuna {
namespace {

/// Even if a text became markup, it could run nothing and reach no other server.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

const char* media_type_of(std::string_view path) {
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  return "text/html; charset=utf-8";
}

}  // namespace

bool serve_page(Exchange& http) {
  if (http.method() != "GET" && http.method() != "HEAD") return false;
  const std::string_view path = http.path() == "/" ? "/index.html" : http.path();
  const auto* file = std::ranges::find(kPageFiles, path, &PageFile::path);
  if (file == std::end(kPageFiles)) return false;
  http.set_header("Content-Security-Policy", kPagePolicy);
  http.set_header("X-Content-Type-Options", "nosniff");
  // Or a browser could mix the files of two versions.
  http.set_header("Cache-Control", "no-cache");
  http.send(200, media_type_of(path), file->text);
  return true;
}

}  // namespace lacuna
