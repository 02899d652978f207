# shellcheck shell=bash disable=SC2154
# The libraries for a system that Debian has no packages for, made from Debian's source packages.
# Source common.sh first.

sources=$PWD/build-sources

# fetch_source PACKAGE: unpacks it as $sources/PACKAGE. apt gets lists of its own for that, so that
# the system's settings stay as they are.
# shellcheck disable=SC2016
fetch_source() {
  if [[ -d $sources/$1 ]]; then return; fi
  echo "Fetching Debian's source of $1" >&2
  local release work=$sources/apt
  local options=(-qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$work/lists/partial"
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    "Release: $release" 'Identifier: Packages' | sort -u >"$work/sources.list"
  if [[ ! -s $work/sources.list ]]; then
    echo "apt has no repository for $release, so the source of $1 cannot be fetched." >&2
    return 1
  fi
  apt-get "${options[@]}" update
  (cd "$work" && apt-get "${options[@]}" source --download-only "$1" >&2)
  rm -rf "$work/unpacked"
  quietly dpkg-source --extract --no-copy "$work/$1"_*.dsc "$work/unpacked"
  mv "$work/unpacked" "$sources/$1"
}

# describe PREFIX NAME VERSION: a pkg-config file for a library of headers alone.
describe() {
  printf 'Name: %s\nDescription: %s\nVersion: %s\nCflags: -I%s\n' \
    "$2" "$2" "$3" "$1/include" >"$1/lib/pkgconfig/$2.pc"
}

# link_headers PREFIX: /usr/include itself has Linux's headers too.
link_headers() {
  local pair
  mkdir -p "$1/include" "$1/lib/pkgconfig"
  for pair in libhwy:hwy xsimd:xsimd CLI11:CLI libxxhash:xxhash.h RapidJSON:rapidjson \
    eigen3:eigen3/Eigen; do
    ln -sf "/usr/include/${pair#*:}" "$1/include/"
    describe "$1" "${pair%:*}" "$(pkg-config --modversion "${pair%:*}")"
  done
  ln -sf /usr/include/boost "$1/include/"
  describe "$1" Boost.Beast "$(dpkg-query --show --showformat '${Version}' libboost-dev)"
}

# build_library PREFIX PACKAGE [CMAKE_OPTION...]: a static library, made once.
build_library() {
  local prefix=$1 name=$2 options=()
  shift 2
  if [[ -f $prefix/has-$name ]]; then return; fi
  case $name in
    pcre2) options=(-DPCRE2_BUILD_PCRE2GREP=OFF -DPCRE2_BUILD_TESTS=OFF -DPCRE2_SUPPORT_JIT=ON) ;;
    curl)
      options=(-DBUILD_CURL_EXE=OFF -DBUILD_TESTING=OFF -DHTTP_ONLY=ON -DCURL_USE_SCHANNEL=ON
        -DCURL_USE_LIBSSH2=OFF -DCURL_USE_LIBPSL=OFF -DCURL_ZLIB=OFF -DENABLE_MANUAL=OFF)
      ;;
  esac
  fetch_source "$name"
  echo "Building $name" >&2
  quietly cmake -S "$sources/$name" -B "$prefix/work/$name" -G Ninja -DBUILD_SHARED_LIBS=OFF \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE=-O2 -DCMAKE_CXX_FLAGS_RELEASE=-O0 \
    -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib "${options[@]}" "$@"
  quietly build "$prefix/work/$name" install
  touch "$prefix/has-$name"
}

source_packages=(cmake dpkg-dev xz-utils)
windows_packages=(g++-mingw-w64-x86-64-posix zip "${source_packages[@]}")

# configure_windows [OPTION...]: sets up build-windows. More libraries may be named in `also`.
configure_windows() {
  local prefix=$PWD/build-windows-libraries name
  install_missing "${build_packages[@]}" "${windows_packages[@]}"
  link_headers "$prefix"
  for name in utf8proc pcre2 curl ${also-}; do
    build_library "$prefix" "$name" -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 \
      -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc-posix \
      -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix
  done
  configure build-windows --cross-file tools/cross/x86_64-w64-mingw32.ini \
    -Dpkg_config_path="$prefix/lib/pkgconfig" -Dhub=enabled -Dserver=enabled "${unity[@]}" "$@"
}

# Zig has a compiler for macOS, with its headers.
use_zig() {
  use_virtual_environment build-zig ziglang==0.14.1 meson==1.9.1
}

# configure_macos [OPTION...]: sets up build-macos, and puts its compiler on the PATH. It has no hub.
configure_macos() {
  local prefix=$PWD/build-macos-libraries name
  install_missing "${build_packages[@]}" "${source_packages[@]}"
  use_zig
  link_headers "$prefix"
  for name in ar ranlib "cc -target aarch64-macos.13.3"; do
    printf '#!/bin/sh\nexec python3 -m ziglang %s "$@"\n' "$name" >"$prefix/${name%% *}"
    chmod +x "$prefix/${name%% *}"
  done
  for name in utf8proc pcre2; do
    build_library "$prefix" "$name" -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_C_COMPILER="$prefix/cc" \
      -DCMAKE_AR="$prefix/ar" -DCMAKE_RANLIB="$prefix/ranlib" -DPCRE2_SUPPORT_JIT=OFF \
      -DCMAKE_INSTALL_NAME_TOOL=/bin/true
  done
  configure build-macos --cross-file tools/cross/aarch64-macos.ini -Dauto_features=disabled \
    -Dpkg_config_path="$prefix/lib/pkgconfig" -Dserver=enabled "${unity[@]}" "$@"
}
