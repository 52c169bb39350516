# bash completion for gpuctl, which works out the words itself.
# shellcheck shell=bash

_gpuctl() {
    local line=${COMP_LINE:0:COMP_POINT} words word found
    # Without -r, read undoes backslashes. The dot keeps an empty last word.
    # shellcheck disable=SC2162
    read -a words <<<"${line//[\'\"]/}."
    words[-1]=${words[-1]%.}

    COMPREPLY=()
    found=$(command "${words[0]/#\~/$HOME}" complete -- "${words[@]:1}" 2>/dev/null)
    if (($? == 3)); then
        compopt -o default
        return
    fi

    # bash replaces only what follows an opening quote, a colon or an equals sign.
    local typed=${2//\\/}
    local kept=$((${#words[-1]} - ${#typed})) before=${line%"$2"}
    while IFS= read -r word; do
        word=${word:kept}
        case $before in
        *\') word=${word//\'/\'\\\'\'} ;;
        *\") word=$(sed 's/["$`\\]/\\&/g; s/!/"\\!"/g' <<<"$word") ;;
        *) [[ $word ]] && printf -v word %q "$word" ;;
        esac
        [[ $found ]] && COMPREPLY+=("$word")
    done <<<"$found"
}

complete -F _gpuctl gpuctl
