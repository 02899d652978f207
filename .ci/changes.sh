# shellcheck shell=bash disable=SC2034
# What has changed since the base, which decides what is linted and which other systems are built.
#
# The base is LACUNA_CI_BASE, such as origin/main. Else it is the tree that .ci/checked names: the
# last one that passed. So a fresh clone needs no history of earlier runs, and nothing is missed.

base=${LACUNA_CI_BASE:-$(cat .ci/checked)}

if ! git rev-parse --quiet --verify "$base^{tree}" >/dev/null; then
  echo "This clone has no base $base, so every file counts as changed."
  base=none
fi

changed_files() {
  if [[ $base != none ]]; then
    git diff --name-only --no-renames "$base"
  else
    git ls-files
  fi
}

headers_that_lost_an_include() {
  if [[ $base == none ]]; then return; fi
  git diff --no-prefix --unified=0 "$base" -- '*.h' |
    awk '/^--- / { header = $2 } /^-#include/ { print header }'
}

# has_changed PATTERN...: whether a changed path starts with one of these.
has_changed() {
  local IFS='|'
  grep -qE "^($*)" < <(changed_files)
}

the_build=(meson '(engine|formats|tests|tools)/meson' 'tools/(dependencies|cross|scripts|package)'
  engine/api/exports '.ci/(run|helpers|changes)')
the_kernels=(kernels/ formats/weights/ tests/kernels/)
# The last two have lines for Windows, and for 32-bit ARM.
the_systems=('formats/base/(os|mapped_file|paths|folder_lock)' tools/system/
  'engine/include/lacuna/lacuna.h$' engine/compress/scale_search)

# Nothing, if the checkout has changes that are not committed.
committed_tree() {
  if git diff --quiet HEAD; then git rev-parse 'HEAD^{tree}'; fi
}

tree_at_start=$(committed_tree)

record_as_checked() {
  if [[ -n ${LACUNA_CI_BASE-} && $base != none ]]; then return; fi
  if [[ -z $tree_at_start || $tree_at_start != "$(committed_tree)" ]]; then return; fi
  echo "$tree_at_start" >.ci/checked
  echo "Commit .ci/checked, and later runs will start from here."
}
