# shellcheck shell=bash disable=SC2154
# Each of these installs a package of dist/ in the working folder, and has it answer.

demo=$PWD/tools/demo/demo.tbm
checkout=$PWD

# expect_answer COMMAND...: from the program, on a vector tier.
expect_answer() {
  "$@" run "$demo" -p "And the LORD said unto" -n 2 --temperature 0 | grep "^ Moses,"
  "$@" cpu | grep -E "^isa: (ssse3|avx|neon)"
}

# expect_python_answer COMMAND...
expect_python_answer() {
  "$@" - "$demo" <<'END' | grep -E "^ Moses, (ssse3|avx|neon)"
import sys, lacuna
model = lacuna.Model(sys.argv[1])
print("".join(model.generate("And the LORD said unto", max_tokens=2, temperature=0)), model.isa)
END
}

# check_deb ARCHITECTURE MACHINE
check_deb() {
  local file=("$checkout"/dist/lacuna_*_"$1".deb)
  apt-get install --simulate "${file[0]}" >/dev/null
  dpkg-deb --extract "${file[0]}" .
  expect_answer "qemu-$2" usr/bin/lacuna
  "$2-linux-gnu-gcc" -I "$checkout/tests/release/f49ed42" "$checkout/tests/release/f49ed42/program.c" \
    -L "usr/lib/$2-linux-gnu" -llacuna-shared -Wl,--allow-shlib-undefined -lm -o released
  "qemu-$2" -E "LD_LIBRARY_PATH=usr/lib/$2-linux-gnu" released "$demo"
}

# check_tarball MACHINE
check_tarball() {
  tar -xzf "$checkout"/dist/lacuna-*-"$1".tar.gz --strip-components=1
  if readelf -d bin/lacuna | grep NEEDED; then return 1; fi
  expect_answer "qemu-$1" bin/lacuna
}

# check_pip REQUIREMENT
check_pip() {
  /usr/bin/python3 -m venv venv
  venv/bin/pip install --quiet "$1"
  expect_answer venv/bin/lacuna
  expect_python_answer venv/bin/python
  # This takes the program, since it is no .tbm file.
  venv/bin/python -c "import lacuna; lacuna.Model('$checkout/tests/fixtures/families/llama2')"
}

# Debian's Python for ARM is only unpacked, since it would replace this machine's.
check_aarch64_wheel() {
  local file packages=(python3.11-minimal libpython3.11-minimal libpython3.11-stdlib libffi8
    libexpat1 zlib1g libssl3)
  quietly apt-get download "${packages[@]/%/:arm64}"
  for file in *.deb; do dpkg-deb --extract "$file" root; done
  unzip -q "$checkout"/dist/lacuna-*_aarch64.whl
  expect_answer qemu-aarch64 lacuna/lacuna
  expect_python_answer qemu-aarch64 \
    -E LD_LIBRARY_PATH=root/lib/aarch64-linux-gnu:root/usr/lib/aarch64-linux-gnu \
    root/usr/bin/python3.11
}

check_quickstart() {
  git clone --quiet "$checkout" .
  ulimit -d 976000
  XDG_CACHE_HOME=$PWD/cache tools/quickstart "What is the capital of France?" | grep Paris
}

# elsewhere COMMAND...: runs it in an empty folder outside the checkout.
elsewhere() (
  echo "== $*"
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work" || exit
  "$@"
)
