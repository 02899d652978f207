# shellcheck shell=bash disable=SC2034
# The Debian packages that each job needs, and the steps that the scripts share.

library_packages=(libhwy-dev libpcre2-dev libutf8proc-dev libxxhash-dev)
feature_packages=(libcurl4-openssl-dev libssl-dev libcpp-httplib-dev libedit-dev)
build_packages=(g++ meson ninja-build pkg-config ca-certificates rapidjson-dev libxsimd-dev
  libcli11-dev libeigen3-dev "${library_packages[@]}" "${feature_packages[@]}")
test_packages=(libgtest-dev libgmock-dev python3-pytest python3-numpy)

# Reading the standard headers once for many files saves most of a build.
unity=(-Dunity=on -Dunity_size=32)

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

install_missing() {
  if ! command -v apt-get >/dev/null; then
    echo "This is no Debian system. Lacuna needs the equivalents of: $*" >&2
    return
  fi
  local missing=() package
  for package; do
    if ! dpkg-query -W -f '${Architecture} ${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -Eq "^(all|$(architecture_of "$package")) installed"; then
      missing+=("$package")
    fi
  done
  if [[ ${#missing[@]} -eq 0 ]]; then return; fi
  echo "Installing: ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" </dev/null >/dev/null
}

architecture_of() {
  if [[ $1 == *:* ]]; then echo "${1#*:}"; else dpkg --print-architecture; fi
}

# install_cross aarch64|armhf [LIBRARY...]
install_cross() {
  local architecture=arm64 compiler=g++-aarch64-linux-gnu
  if [[ $1 == armhf ]]; then architecture=armhf compiler=g++-arm-linux-gnueabihf; fi
  shift
  local libraries=(libstdc++6 "${library_packages[@]}" "$@")
  as_root dpkg --add-architecture $architecture
  install_missing $compiler qemu-user "${libraries[@]/%/:$architecture}"
}

# configure FOLDER [OPTION...]
configure() {
  local again=() log
  if [[ -f $1/build.ninja ]]; then again=(--reconfigure); fi
  log=$(meson setup "${again[@]}" "$@" 2>&1) || {
    echo "$log" >&2
    return 1
  }
}

# build FOLDER [TARGET...]: a compiler may take a gigabyte, and a small board has few.
build() {
  local jobs free
  jobs=$(getconf _NPROCESSORS_ONLN)
  if [[ -r /proc/meminfo ]]; then
    free=$(awk '/^MemAvailable/ { print int($2 / 900000) }' /proc/meminfo)
    jobs=$((free < 1 ? 1 : free < jobs ? free : jobs))
  fi
  ninja -j "$jobs" -C "$@" >&2
}
