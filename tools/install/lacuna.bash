# shellcheck shell=bash
# Completion for lacuna. It reads the commands and options from --help, so it cannot go stale.
_lacuna() {
  local word=${COMP_WORDS[COMP_CWORD]} choices
  case ${COMP_WORDS[COMP_CWORD - 1]} in
    --dtype | --head-dtype) choices=$("$1" convert --help | sed -n 's/.*--dtype.*{\(.*\)}.*/\1/p' | tr , ' ') ;;
    --kv-cache) choices="fp16 int8" ;;
    --method) choices="magnitude quick calibrated" ;;
    --sparsity) choices="2:4 4:8" ;;
    --isa) choices=$("$1" cpu | sed -n 's/^available: //p' | tr , ' ') ;;
    *)
      if [[ $word == -* ]]; then
        choices=$("$1" "${COMP_WORDS[@]:1:COMP_CWORD > 1}" --help 2>/dev/null |
          grep -Eo '^ +(-.,)? *--[a-z0-9-]+' | grep -Eo -- '--.*')
      elif [[ $COMP_CWORD -eq 1 ]]; then
        choices=$("$1" --help | sed -n '/^S[Uu][Bb]/,/^$/s/^  \([a-z][a-z]*\) .*/\1/p')
      fi
      ;;
  esac
  # shellcheck disable=SC2207 # The bash of macOS has no mapfile.
  COMPREPLY=($(compgen -W "${choices-}" -- "$word"))
}
complete -o default -F _lacuna lacuna
