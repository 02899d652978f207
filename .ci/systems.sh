# shellcheck shell=bash disable=SC2154
# The steps for other systems. .ci/slow always takes them, and .ci/run if they may have changed.

step_x86() {
  install_missing qemu-user
  emulate qemu-x86_64 build qemu64:portable Nehalem:ssse3 Haswell:avx2
}

step_armhf() {
  configure_cross armhf
  build build-armhf all tests/unit-tests
  emulate qemu-arm build-armhf cortex-a7:neon
}

step_windows() {
  install_missing wine wine64 "${test_packages[@]}"
  also=googletest configure_windows -Dwerror=true -Dtests=enabled
  build build-windows all tests/unit-tests.exe
  tools/package windows
  /usr/bin/python3 -m pytest tests/windows --junitxml build/meson-logs/windows.xml
}

# In a shell of its own, since it brings a newer Meson.
step_macos() (
  configure_macos -Dwerror=true -Doptimization=0
  build build-macos
)
