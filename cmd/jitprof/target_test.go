package main

import (
	"slices"
	"strings"
	"testing"
)

func TestAnEmptyTargetIsNotTheWholeNode(t *testing.T) {
	for command, flags := range map[string][]string{
		"record": {"--pid", "--cgroup"}, "annotate --function=f": {"--pid", "--cgroup"}, "trace --function=f": {"--pid", "--cgroup"},
		"agent": {"--cgroup"},
	} {
		for _, flag := range flags {
			parse := func(args ...string) error {
				_, err := newParser().Parse(slices.Concat(strings.Fields(command), args))
				return err
			}
			if err := parse(flag, "1"); err != nil {
				t.Errorf("%s %s 1: %v", command, flag, err)
			}
			for _, empty := range [][]string{{flag, ""}, {flag + "="}} {
				if err := parse(empty...); err == nil || !strings.Contains(err.Error(), flag) {
					t.Errorf("%s %q gives %v, want a refusal that names the flag", command, empty, err)
				}
			}
		}
	}
}

func TestAdviceForACommandThatCannotRun(t *testing.T) {
	for command, want := range map[string]string{"no-such-program": "full path", "1234": "--pid 1234", "../../examples/app.js": "its interpreter"} {
		if _, err := (&targetFlags{Command: []string{command}}).target(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q in it", command, err, want)
		}
	}
}
