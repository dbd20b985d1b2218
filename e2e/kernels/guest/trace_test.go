//go:build kernels

package guest

import (
	"os/exec"
	"regexp"
	"runtime"
	"testing"
)

func TestTrace(t *testing.T) {
	inGuest(t)
	expect := func(status int, args []string, patterns ...string) {
		cmd := exec.Command("jitprof", append([]string{"trace"}, args...)...)
		output, _ := cmd.CombinedOutput()
		if t.Logf("%s", output); cmd.ProcessState.ExitCode() != status {
			t.Errorf("%v, want status %d", cmd.ProcessState, status)
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).Match(output) {
				t.Errorf("it does not say %q", pattern)
			}
		}
	}
	if runtime.GOARCH != "amd64" {
		expect(1, []string{"--function=traced_", "--", "calls", "1"}, "tracing works only on x86-64")
		return
	}
	// The generated function alone, since only the first match is sure to be probed before it runs.
	expect(0, []string{"--function=traced_generated", "--", "calls", "100"}, ` 300 .* 0  traced_generated\n`, "hardware breakpoints add")
	expect(0, []string{"--function=traced_file", "--", "calls", "100"}, ` 300 .* 0  traced_file\n`, "uprobes add")
	// With its probes, this many calls would take minutes.
	expect(1, []string{"--function=traced_file", "--max-rate=10", "--", "calls", "3000000"}, "passed the limit of 10 a second")
}
