# Completion of jitprof for fish. The program itself says what fits; see `jitprof completion --help`.
function __jitprof_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l flag (string match -r -- '^--[^=]+=' "$word")
    set -l value (string replace -r -- '^--[^=]+=' '' "$word")
    set -l program (string replace -r -- '^~/' "$HOME/" $words[1])
    for candidate in ($program __complete -- $words[2..] "$word" 2>/dev/null)
        switch $candidate
            case :files
                complete -C "__jitprof_no_command $value" # gets files, as any unknown command does
            case :directories
                __fish_complete_directories "$value"
            case :commands
                complete -C "$value"
            case :pids
                __fish_complete_pids
            case '*'
                printf '%s\n' $candidate
        end
    end | string replace -r -- '^' "$flag"
end
complete -c jitprof -f -a '(__jitprof_complete)'
