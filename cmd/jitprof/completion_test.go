package main

import (
	"slices"
	"strings"
	"testing"
)

func candidates(t *testing.T, words ...string) (names []string) {
	t.Helper()
	var out strings.Builder
	parsed, err := newParser().Parse(append([]string{"__complete", "--"}, words...))
	if err == nil {
		err = parsed.Run(&streams{&out, &out})
	}
	if err != nil {
		t.Fatalf("complete %q: %v", words, err)
	}
	for line := range strings.Lines(out.String()) {
		name, _, _ := strings.Cut(strings.TrimSpace(line), "\t")
		names = append(names, name)
	}
	return names
}

func TestCompletionCoversTheWholeCommandLine(t *testing.T) {
	expect := func(want string, words ...string) {
		t.Helper()
		if got := candidates(t, words...); !slices.Contains(got, want) {
			t.Errorf("%q completes to %q, without %s", words, got, want)
		}
	}
	for _, command := range newParser().Model.Children {
		if command.Hidden {
			continue
		}
		expect(command.Name, "")
		for _, flag := range command.Flags {
			if flag.Hidden {
				continue
			}
			expect("--"+flag.Name, command.Name, "-")
			if flag.Enum != "" {
				for _, value := range flag.EnumSlice() {
					expect(value, command.Name, "--"+flag.Name, "")
				}
			}
		}
	}
}

func TestCandidates(t *testing.T) {
	for line, want := range map[string]string{
		"re":                               "record",
		"_":                                "",
		"record --f":                       "--format --frequency",
		"record --format ":                 "folded pprof",
		"record --format=f":                "folded",
		"record --format = p":              "pprof",
		"record --format =":                "folded pprof",
		"record --format=folded --du":      "--duration",
		"record --duration ":               "",
		"record -o ":                       shellFiles,
		"record --cgroup /sys":             shellDirectories,
		"record --pid 1":                   shellPIDs,
		"record -- no":                     shellCommands,
		"record -- node --format ":         shellFiles,
		"inspect ":                         shellFiles,
		"inspect --list /tmp/":             shellFiles,
		"inspect --l":                      "--list",
		"agent --log-level=":               "debug error info warn",
		"agent --local-store-directory /v": shellDirectories,
		"agent --config-path ":             shellFiles,
		"completion ":                      "bash fish zsh",
		"completion zsh ":                  "",
	} {
		if got := strings.Join(candidates(t, strings.Split(line, " ")...), " "); got != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}
