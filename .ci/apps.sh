#!/usr/bin/env bash
# apps.sh BUILD [subproject]: builds the example outside the checkout, in each way that the
# docs give. As a subproject, the library is compiled once more.
set -euo pipefail
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

expect_text() {
  "$1" "$checkout/tools/demo/demo.tbm" "And the LORD said unto" 2 | grep "^ Moses,"
}

meson install -C "$1" --destdir "$work/root" --no-rebuild --quiet
cd "$work"
cp "$checkout"/tools/examples/* .
PKG_CONFIG_PATH=$(find "$work/root" -name pkgconfig)
export PKG_CONFIG_PATH
sed -i "s|^prefix=|prefix=$work/root|" "$PKG_CONFIG_PATH"/*.pc
read -ra flags < <(pkg-config --static --cflags --libs lacuna)

cc -std=c11 -Wall -Wextra -pedantic -Werror generate.c "${flags[@]}" -o generate
expect_text ./generate

if readelf -d generate | grep liblacuna; then exit 1; fi

# A program of the first release, with that release's header, on both libraries.
libraries=$(pkg-config --variable=libdir lacuna-shared)
read -ra shared_flags < <(pkg-config --libs lacuna-shared)
released=(-I "$checkout/tests/release/f49ed42" "$checkout/tests/release/f49ed42/program.c")
cc "${released[@]}" "${flags[@]}" -o on-static
cc "${released[@]}" "${shared_flags[@]}" -lm -Wl,-rpath,"$libraries" -o on-shared
./on-static "$checkout/tools/demo/demo.tbm"
./on-shared "$checkout/tools/demo/demo.tbm"
readelf -d on-shared | grep -F '[liblacuna-shared.so.0]'
# It exports the header's functions, and nothing else.
diff <(nm -D --defined-only --format=just-symbols "$libraries/liblacuna-shared.so" | sort) \
  <(sed -n 's/^LACUNA_API.* \(lacuna_[a-z_]*\)(.*/\1/p' "$checkout/engine/include/lacuna/lacuna.h" | sort)

# A C++17 host with a RapidJSON of its own.
cat >host.cpp <<'END'
#include <rapidjson/document.h>
#include <iostream>
#include <lacuna/lacuna.hpp>
int main(int, char** argv) {
  lacuna::GenerateOptions options;
  options.temperature = 0;
  options.max_tokens = rapidjson::Document().Parse(argv[3]).GetInt();
  std::cout << lacuna::Session(lacuna::Model(argv[1])).generate_text(argv[2], options).text << '\n';
}
END
c++ -std=c++17 -Wall -Wextra -pedantic -Werror host.cpp "${flags[@]}" -o host
expect_text ./host

cmake -S . -B by-cmake -G Ninja >/dev/null
ninja -C by-cmake
expect_text by-cmake/generate

if [[ ${2-} != subproject ]]; then exit; fi
unset PKG_CONFIG_PATH
mkdir subprojects
printf '[wrap-git]\nurl = file://%s\nrevision = head\n[provide]\ndependency_names = lacuna\n' \
  "$checkout" >subprojects/lacuna.wrap
cat >meson.build <<'END'
project('app', 'c')
executable('generate', 'generate.c', dependencies: dependency('lacuna'))
END
meson setup by-meson --force-fallback-for=lacuna -Dunity=subprojects -Dunity_size=32 >/dev/null
ninja -C by-meson | tail -n 1
expect_text by-meson/generate
