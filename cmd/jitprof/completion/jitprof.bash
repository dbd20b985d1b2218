# Completion of jitprof for bash. The program itself says what fits; see `jitprof completion --help`.
_jitprof() {
	local word=$2 candidate
	COMPREPLY=()
	while IFS=$'\t' read -r candidate _; do
		case $candidate in
		:files) compopt -o default ;;
		:directories) compopt -o dirnames ;;
		:commands) compopt -o default && mapfile -t COMPREPLY < <(compgen -c -- "$word") ;;
		:pids) mapfile -t COMPREPLY < <(cd /proc && compgen -d -X '*[!0-9]*' -- "$word") ;;
		*) COMPREPLY+=("$candidate") ;;
		esac
	done < <("${1/#\~\//$HOME/}" __complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _jitprof jitprof
