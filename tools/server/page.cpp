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

bool serve_page(const httplib::Request& request, httplib::Response& response) {
  if (request.method != "GET" && request.method != "HEAD") return false;
  const std::string path = request.path == "/" ? "/index.html" : request.path;
  const auto* file = std::ranges::find(kPageFiles, path, &PageFile::path);
  if (file == std::end(kPageFiles)) return false;
  response.set_header("Content-Security-Policy", kPagePolicy);
  response.set_header("X-Content-Type-Options", "nosniff");
  // Or a browser could mix the files of two versions.
  response.set_header("Cache-Control", "no-cache");
  response.set_content(file->text.data(), file->text.size(), media_type_of(path));
  return true;
}

}  // namespace lacuna
