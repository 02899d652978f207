# shellcheck shell=bash disable=SC2154
# What .ci/run and .ci/slow share. They source tools/scripts/common.sh first.

# Outside the sources. Without it, each process would compile PyTorch's modules anew.
export PYTHONPYCACHEPREFIX=$PWD/build-bytecode
unset PYTHONDONTWRITEBYTECODE
if [[ -z ${LACUNA_TEST_DATA-} && -d ../shared/data ]]; then
  LACUNA_TEST_DATA=$(realpath ../shared/data)
  export LACUNA_TEST_DATA
fi

run_steps() {
  local step start
  for step; do
    echo "==== $step"
    start=$SECONDS
    "step_$step"
    echo "==== $step took $((SECONDS - start)) s"
  done
}

# in_parallel FOLDER: its tests, with a report of that name.
in_parallel() {
  python -m pytest "tests/$1" --numprocesses auto --dist loadgroup --junitxml "build/meson-logs/$1.xml"
}

# pull NAME: prints its folder. Only a hub that does not answer may turn its tests into skips.
pull() {
  if build/tools/lacuna pull "$1"; then return; fi
  local status
  status=$(curl --silent --head --location --max-time 30 --output /dev/null --write-out '%{http_code}' \
    "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/config.json" || true)
  [[ $status == 000 || $status == 429 || $status == 5?? ]]
}

use_python() {
  use_virtual_environment build-python --requirement .ci/requirements.txt
}

# from_conda_forge FOLDER PROGRAM PACKAGE: for what Debian 12 lacks. The program is in FOLDER/bin.
from_conda_forge() {
  if [[ -x $1/bin/$2 ]]; then return; fi
  micromamba create --yes --quiet --prefix "$PWD/$1" --channel conda-forge "$3"
}

# Call use_python first, for uv. Without micromamba, the tests that need these say so.
use_peers() {
  if ! command -v micromamba >/dev/null; then return; fi
  if [[ -z ${LACUNA_TEST_LLAMA-} ]]; then
    from_conda_forge build-llama llama-results 'llama.cpp=9222=cpu*'
    export LACUNA_TEST_LLAMA=$PWD/build-llama/bin
  fi
  if [[ -z ${LACUNA_TEST_OLLAMA-} ]]; then
    from_conda_forge build-ollama ollama 'ollama=0.24.0=cpu*'
    export LACUNA_TEST_OLLAMA=$PWD/build-ollama/bin/ollama
  fi
  if [[ -z ${LACUNA_TEST_HOME_ASSISTANT-} ]]; then
    from_conda_forge build-home-assistant python python=3.14
    export LACUNA_TEST_HOME_ASSISTANT=$PWD/build-home-assistant/bin/python
    uv pip install --quiet --no-cache --python "$LACUNA_TEST_HOME_ASSISTANT" \
      --requirement .ci/home-assistant-requirements.txt
  fi
}

configure_cross() {
  install_cross "$1" libgtest-dev libgmock-dev
  # What the compiler of 32-bit Raspberry Pi OS targets. It has no 64-bit atomic instruction.
  local target=()
  if [[ $1 == armhf ]]; then target=("-Dcpp_args=-marm -march=armv6 -mfpu=vfp"); fi
  configure "build-$1" --cross-file "tools/cross/$1-linux-gnu.ini" -Dwerror=true \
    -Dtests=enabled "${unity[@]}" "${target[@]}"
}

# cross_compile_by_hand PATTERN: the manual's commands but for those that match, for a reader who
# agrees to whatever apt asks.
cross_compile_by_hand() {
  local commands
  # shellcheck disable=SC2016
  commands=$(sed -n '/^### Cross-compiling by hand/,/^```$/p' docs/systems.md |
    sed '1,/^```sh/d; $d' | grep -v "$1")
  [[ $commands == *"meson setup"* ]]
  if [[ $EUID -eq 0 ]]; then commands='sudo() { "$@"; }'$'\n'$commands; fi
  install_missing "${build_packages[@]}"
  rm -rf build-aarch64
  CXXFLAGS=-Werror DEBIAN_FRONTEND=noninteractive bash -ec "$commands" < <(yes)
}

# emulate_core QEMU BUILD CORE:TIER: the core must choose that tier, and compute right with it.
emulate_core() {
  local tier=${3#*:}
  export QEMU_CPU=${3%:*}
  echo "== $QEMU_CPU should choose $tier"
  LACUNA_EXPECTED_ISA=$tier "$1" "$2/tests/unit-tests" --gtest_brief=1 \
    --gtest_filter="Tiers.*:Tiers/*/${tier/-/}:MappedFile.*:Releases.*:-*NeitherBatches*:*AtFullLength*" 2>&1 |
    grep -v "TCG doesn't support"
  "$1" "$2/tools/lacuna" run "$2/int4.tbm" -p "And the LORD said unto" -n 2 --temperature 0 2>/dev/null |
    grep "^ Moses,"
}

# emulate QEMU BUILD CORE:TIER...: as many at once as there are cores.
emulate() {
  build/tools/lacuna convert tools/demo/demo.tbm -o "$2/int4.tbm" --dtype int4
  export -f emulate_core
  printf '%s\n' "${@:3}" |
    xargs -n 1 -P "$(nproc)" bash -eo pipefail -c 'emulate_core "$@"' - "$1" "$2"
}

# in_shards COMMAND...: a program of GoogleTest, on all cores.
in_shards() {
  seq 0 $(($(nproc) - 1)) | GTEST_TOTAL_SHARDS=$(nproc) xargs -I '{}' -P "$(nproc)" \
    env 'GTEST_SHARD_INDEX={}' "$@" --gtest_brief=1
}

# build_sanitized CHECKS OPTION...
build_sanitized() {
  install_missing clang libclang-rt-dev llvm lld
  CC=clang CXX=clang++ configure build-sanitized -Dwerror=true -Doptimization=1 -Db_lundef=false \
    -Dcpp_link_args="$1 -fuse-ld=lld" -Dc_link_args="$1 -fuse-ld=lld" \
    -Dcpp_args="$1 -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS" "${unity[@]}" "${@:2}"
  build build-sanitized all tests/unit-tests
}

# test_sanitized [PYTEST_OPTION...]
# Clang 14's runtimes do not know the address layouts of newer kernels, hence setarch.
test_sanitized() {
  in_shards setarch -R build-sanitized/tests/unit-tests
  LACUNA=$PWD/build-sanitized/tools/lacuna setarch -R /usr/bin/python3 -m pytest tests/cli \
    --numprocesses auto "$@"
}

# fuzz_all OPTION: of libFuzzer, to say for how long.
fuzz_all() {
  /usr/bin/python3 tests/fuzz/make_seeds.py build-sanitized/corpus
  local name
  for name in model/tbm model/gguf safetensors tokenizer template sentencepiece gguf_tokenizer \
    schema pattern gbnf; do
    setarch -R "build-sanitized/tests/fuzz-${name%/*}" build-sanitized/corpus/$name -timeout=20 \
      "$1" -artifact_prefix=build-sanitized/ -verbosity=0 -print_funcs=0 -print_final_stats=1 2>&1 |
      grep -v "# Uses:"
  done
}
