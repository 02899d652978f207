// In place of download.cpp where the `hub` feature is off.
#include "formats/base/error.h"
#include "tools/hub/download.h"

namespace lacuna {

long download(const Download& request) {
  fail(ErrorKind::unsupported, "this lacuna was built without the hub, and cannot download ",
       request.url, "; copy a .tbm file here instead");
}

}  // namespace lacuna
