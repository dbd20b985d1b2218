#compdef jitprof
# Completion of jitprof for zsh. The program itself says what fits; see `jitprof completion --help`.
_jitprof() {
	local -a candidates
	candidates=(${(f)"$(${(Q)~words[1]} __complete -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
	compset -P 1 '--*='
	case $candidates[1] in
	:files) _files ;;
	:directories) _files -/ ;;
	:commands) _command_names -e ;;
	:pids) _pids ;;
	*) candidates=(${candidates/$'\t'/:}) && _describe jitprof candidates ;;
	esac
}

if [[ $funcstack[1] == _jitprof ]]; then # loaded from $fpath, by the first completion
	_jitprof "$@"
else
	compdef _jitprof jitprof
fi
