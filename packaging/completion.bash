# shellcheck shell=bash
# Completion for fabperf. Commands, flags and choices are read from --help, so they cannot fall behind it.

_fabperf() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} help value words
  [[ $current != = ]] || current=
  [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
  if ((COMP_CWORD == 1)); then
    words=$("$1" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\).*/\1/p; /^  ib_/p')
  else
    help=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null)
    [[ $previous != --* ]] || value=$(grep -oE -m1 -- "^ +(-., ?)?${previous}[ =][^ ]+" <<<"$help")
    value=${value##*[ =]}
    if [[ $current == -* ]]; then
      words=$(grep -oE -- '^ +(-., ?)?--[A-Za-z_-]+' <<<"$help" | sed 's/.*--/--/')
    elif [[ $value == *[\|/]* ]]; then
      words=$(tr '|/<>' ' ' <<<"$value")
    elif [[ $value == NAME\[:PORT\] || $value == '<dev>' ]]; then
      words=$(ls /sys/class/infiniband 2>/dev/null)
    fi
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words:-}" -- "$current")
}

complete -o default -F _fabperf fabperf
