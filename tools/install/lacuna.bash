# shellcheck shell=bash
# The program itself knows what may come next, from its own options.
_lacuna() {
  # shellcheck disable=SC2207 # The bash of macOS has no mapfile.
  COMPREPLY=($("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _lacuna lacuna
