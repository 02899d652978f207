# shellcheck shell=bash disable=SC2034
# The Debian packages that each job needs, and the steps that the scripts share.

library_packages=(libhwy-dev libpcre2-dev libutf8proc-dev libxxhash-dev)
feature_packages=(libcurl4-openssl-dev libssl-dev libboost-dev libedit-dev)
build_packages=(g++ meson ninja-build pkg-config ca-certificates rapidjson-dev libxsimd-dev
  libcli11-dev libeigen3-dev "${library_packages[@]}" "${feature_packages[@]}")
test_packages=(libgtest-dev libgmock-dev python3-pytest python3-pytest-xdist python3-numpy)

# Reading the standard headers once for many files saves most of a build.
unity=(-Dunity=on -Dunity_size=32)

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

# Prints nothing for a package whose part macOS itself has.
homebrew_formula() {
  case $1 in
    g++ | ca-certificates | libedit-dev | libgmock-dev | python3-pytest-xdist) ;;
    ninja-build) echo ninja ;;
    pkg-config) echo pkgconf ;;
    libhwy-dev) echo highway ;;
    libcurl4-openssl-dev) echo curl ;;
    libssl-dev) echo openssl@3 ;;
    libeigen3-dev) echo eigen ;;
    libgtest-dev) echo googletest ;;
    *) echo "$1" | sed 's/^lib//; s/^python3-//; s/-dev$//' ;;
  esac
}

install_with_homebrew() {
  local missing=() package formula
  for package; do
    formula=$(homebrew_formula "$package")
    if [[ -n $formula ]] && ! brew list --versions "$formula" >/dev/null; then
      missing+=("$formula")
    fi
  done
  if [[ ${#missing[@]} -ne 0 ]]; then
    echo "Installing: ${missing[*]}" >&2
    brew install --quiet "${missing[@]}" >&2
  fi
  # Homebrew keeps its curl out of sight, and that of an older macOS is too old.
  PKG_CONFIG_PATH=$(brew --prefix)/opt/curl/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
  export PKG_CONFIG_PATH
}

# install_missing PACKAGE...: by their names in Debian.
install_missing() {
  if [[ $(uname -s) == Darwin ]] && command -v brew >/dev/null; then
    install_with_homebrew "$@"
    return
  fi
  if ! command -v apt-get >/dev/null; then
    echo "This system has neither apt nor Homebrew. Lacuna needs the equivalents of: $*" >&2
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

# Shows what a command prints only if it fails.
quietly() {
  local log
  log=$("$@" 2>&1) || {
    echo "$log" >&2
    return 1
  }
}

# configure FOLDER [OPTION...]
configure() {
  if [[ -f $1/build.ninja ]]; then set -- --reconfigure "$@"; fi
  quietly meson setup "$@"
}

# use_virtual_environment FOLDER PIP_ARGUMENT...: installs those there, and puts it on the PATH.
use_virtual_environment() {
  install_missing python3-venv
  if [[ ! -x $1/bin/pip ]]; then /usr/bin/python3 -m venv "$1"; fi
  # uv unpacks PyTorch several times as fast as pip.
  "$1/bin/pip" install --quiet uv==0.14.0
  "$1/bin/uv" pip install --quiet --no-cache --python "$1/bin/python" "${@:2}"
  PATH=$PWD/$1/bin:$PATH
}

# A compiler may take a gigabyte, and a small board has few.
useful_jobs() {
  local jobs free
  jobs=$(getconf _NPROCESSORS_ONLN)
  if [[ -r /proc/meminfo ]]; then
    free=$(awk '/^MemAvailable/ { print int($2 / 900000) }' /proc/meminfo)
    jobs=$((free < 1 ? 1 : free < jobs ? free : jobs))
  fi
  echo "$jobs"
}

# build FOLDER [TARGET...]
build() {
  ninja -j "$(useful_jobs)" -C "$@" >&2
}
