package main

import (
	"embed"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

//go:embed completion
var completionScripts embed.FS

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCommand) Help() string {
	return `It only prints. To keep the completion, put the line for your shell into its start-up file, for zsh after compinit.

Examples:

  source <(jitprof completion bash)
  source <(jitprof completion zsh)
  jitprof completion fish | source`
}

func (c *completionCommand) Run(out *streams) error {
	script, err := completionScripts.ReadFile("completion/jitprof." + c.Shell)
	if err == nil {
		_, err = out.stdout.Write(script)
	}
	return err
}

// What a shell completes better itself, with its own quoting, is left to it by one of these answers.
const (
	shellFiles       = ":files"
	shellDirectories = ":directories"
	shellCommands    = ":commands"
	shellPIDs        = ":pids"
)

// candidatesCommand is what the scripts call. It prints each candidate, a tab and its description.
type candidatesCommand struct {
	// Words follow the program's name, up to the one that is being completed.
	Words []string `arg:"" passthrough:""`
}

func (c *candidatesCommand) Run(parsed *kong.Context, out *streams) error {
	root, err := kongplete.Command(parsed.Kong)
	if err != nil {
		return err
	}
	line := splitWords(c.Words[1:]) // after the script's own --
	if i := slices.Index(line.Completed, "--"); i >= 0 {
		answer := shellFiles
		if i == len(line.Completed)-1 {
			answer = shellCommands
		}
		_, err := fmt.Fprintln(out.stdout, answer)
		return err
	}

	help := map[string]string{}
	for _, flag := range parsed.Model.Flags {
		help["--"+flag.Name] = flag.Help
	}
	for _, node := range parsed.Model.Children {
		if len(line.Completed) == 0 {
			help[node.Name] = node.Help
		} else if command, ok := root.Sub[node.Name]; ok && line.Completed[0] == node.Name {
			root.Sub[node.Name] = refine(command, node, help)
		}
	}
	for _, candidate := range slices.Compact(slices.Sorted(slices.Values(root.Predict(line)))) {
		if strings.HasPrefix(candidate, ":") && !strings.HasPrefix(line.Last, "-") {
			_, err := fmt.Fprintln(out.stdout, candidate)
			return err
		}
		if strings.HasPrefix(candidate, line.Last) {
			summary, _, _ := strings.Cut(help[candidate], ". ")
			fmt.Fprintln(out.stdout, strings.TrimSpace(candidate+"\t"+strings.TrimSuffix(summary, ".")))
		}
	}
	return nil
}

// splitWords makes two words of --flag=value, of which bash has made three.
func splitWords(words []string) (line complete.Args) {
	for i, word := range words {
		switch flag, value, joined := strings.Cut(word, "="); {
		case joined && strings.HasPrefix(flag, "--"):
			line.All = append(line.All, flag, value)
		case word != "=":
			line.All = append(line.All, word)
		case i == len(words)-1:
			line.All = append(line.All, "")
		}
	}
	if n := len(line.All); n > 0 {
		line.Completed, line.Last = line.All[:n-1], line.All[n-1]
	}
	if n := len(line.Completed); n > 0 {
		line.LastCompleted = line.Completed[n-1]
	}
	return line
}

// refine adds what a command's placeholders and types tell of its values, and collects its flags' help.
func refine(command complete.Command, node *kong.Node, help map[string]string) complete.Command {
	for _, flag := range node.Flags {
		names := []string{"--" + flag.Name}
		if flag.Short != 0 {
			names = append(names, "-"+string(flag.Short))
		}
		for _, name := range names {
			if values := valuesOf(flag); values != nil && !flag.Hidden {
				command.GlobalFlags[name] = complete.PredictSet(values...)
			}
			help[name] = flag.Help
		}
	}
	switch arguments := node.Positional; {
	case len(arguments) == 0 || arguments[0].PassthroughMode != kong.PassThroughModeNone:
		command.Args = complete.PredictSet(slices.Collect(maps.Keys(command.GlobalFlags))...)
	case arguments[0].Enum == "":
		command.Args = complete.PredictSet(shellFiles)
	}
	return command
}

func valuesOf(flag *kong.Flag) []string {
	switch {
	case flag.PlaceHolder == "FILE":
		return []string{shellFiles}
	case flag.PlaceHolder == "DIR", flag.PlaceHolder == "PATH":
		return []string{shellDirectories}
	case flag.Name == "pid":
		return []string{shellPIDs}
	case flag.Target.Type() == reflect.TypeFor[slog.Level]():
		return []string{"debug", "info", "warn", "error"}
	}
	return nil
}
