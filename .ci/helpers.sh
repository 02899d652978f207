# shellcheck shell=bash disable=SC2154
# What .ci/run and .ci/slow share. They source tools/scripts/common.sh first.

export PYTHONDONTWRITEBYTECODE=1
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

use_python() {
  use_virtual_environment build-python --requirement .ci/requirements.txt
}

# Debian 12 has no package of it. Without micromamba, the tests that need it say so.
use_llama_cpp() {
  if [[ -n ${LACUNA_TEST_LLAMA-} ]] || ! command -v micromamba >/dev/null; then return; fi
  if [[ ! -x build-llama/bin/llama-results ]]; then
    micromamba create --yes --quiet --prefix "$PWD/build-llama" --channel conda-forge \
      'llama.cpp=9222=cpu*'
  fi
  export LACUNA_TEST_LLAMA=$PWD/build-llama/bin
}

configure_cross() {
  install_cross "$1" libgtest-dev libgmock-dev
  # What the compiler of 32-bit Raspberry Pi OS targets. It has no 64-bit atomic instruction.
  local target=()
  if [[ $1 == armhf ]]; then target=("-Dcpp_args=-marm -march=armv6 -mfpu=vfp"); fi
  configure "build-$1" --cross-file "tools/cross/$1-linux-gnu.ini" -Dwerror=true \
    -Dtests=enabled "${unity[@]}" "${target[@]}"
}

# The manual's commands as they stand, for a reader who agrees to whatever apt asks.
cross_compile_by_hand() {
  local commands
  # shellcheck disable=SC2016
  commands=$(sed -n '/^### Cross-compiling by hand/,/^```$/p' docs/systems.md | sed '1,/^```sh/d; $d')
  [[ $commands == *"meson setup"* ]]
  if [[ $EUID -eq 0 ]]; then commands='sudo() { "$@"; }'$'\n'$commands; fi
  DEBIAN_FRONTEND=noninteractive bash -ec "$commands" < <(yes)
}

# emulate QEMU BUILD CORE:TIER...: each core must choose that tier, and compute right with it.
emulate() {
  local qemu=$1 folder=$2 pair tier
  shift 2
  for pair; do
    tier=${pair#*:}
    echo "== ${pair%:*} should choose $tier"
    QEMU_CPU=${pair%:*} LACUNA_EXPECTED_ISA=$tier "$qemu" "$folder/tests/unit-tests" --gtest_brief=1 \
      --gtest_filter="Tiers.*:Tiers/*/${tier/-/}:MappedFile.*:Releases.*:-*NeitherBatches*:*AtFullLength*" 2>&1 |
      grep -v "TCG doesn't support"
    build/tools/lacuna convert tools/demo/demo.tbm -o "$folder/int4.tbm" --dtype int4
    QEMU_CPU=${pair%:*} "$qemu" "$folder/tools/lacuna" run "$folder/int4.tbm" \
      -p "And the LORD said unto" -n 2 --temperature 0 2>/dev/null | grep "^ Moses,"
  done
}

build_sanitized() {
  install_missing clang libclang-rt-dev llvm
  local checks=-fsanitize=address,undefined
  CC=clang CXX=clang++ configure build-sanitized -Dwerror=true -Dfuzzers=true -Doptimization=1 \
    -Db_lundef=false -Dcpp_link_args=$checks -Dc_link_args=$checks \
    -Dcpp_args="$checks -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS" "${unity[@]}"
  build build-sanitized all meson-test-prereq
}

# fuzz_all SECONDS
fuzz_all() {
  /usr/bin/python3 tests/fuzz/make_seeds.py build-sanitized/corpus
  local name
  for name in model/tbm model/gguf safetensors tokenizer template sentencepiece gguf_tokenizer \
    schema pattern gbnf; do
    setarch -R "build-sanitized/tests/fuzz-${name%/*}" build-sanitized/corpus/$name -timeout=20 \
      -max_total_time="$1" -artifact_prefix=build-sanitized/ -verbosity=0 -print_funcs=0 \
      -print_final_stats=1 2>&1 | grep -v "# Uses:"
  done
}
