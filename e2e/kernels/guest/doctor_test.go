//go:build kernels

package guest

import (
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// doctor runs as root, or as nobody with the given capabilities, and requires a status and some output.
func doctor(t *testing.T, capabilities []uintptr, status int, pattern string, args ...string) {
	t.Helper()
	cmd := exec.Command("jitprof", append([]string{"doctor"}, args...)...)
	if capabilities != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}, AmbientCaps: capabilities}
	}
	out, _ := cmd.CombinedOutput() // the status tells
	if cmd.ProcessState.ExitCode() != status || !regexp.MustCompile(pattern).Match(out) {
		t.Errorf("status %d, want %d and %q in:\n%s", cmd.ProcessState.ExitCode(), status, pattern, out)
	}
}

func TestDoctor(t *testing.T) {
	if !strings.HasSuffix(inGuest(t), "-doctor") {
		t.Skip("has a guest of its own, since lockdown cannot be undone")
	}
	five := []uintptr{unix.CAP_BPF, unix.CAP_PERFMON, unix.CAP_SYS_PTRACE, unix.CAP_DAC_READ_SEARCH, unix.CAP_CHECKPOINT_RESTORE}

	t.Run("kernel thread", func(t *testing.T) { doctor(t, nil, 0, `2 \(kthreadd\) is a kernel thread`, "--pid=2") })
	t.Run("Debian's perf_event_paranoid", func(t *testing.T) {
		doctor(t, []uintptr{}, 1, `-> run jitprof with sudo, or with CAP_BPF, .*, CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN\n`)
		doctor(t, five, 1, `PROBLEM +perf_events .* is 3.*\n.*kernel.perf_event_paranoid=2`)
		doctor(t, append(five, unix.CAP_SYS_ADMIN), 0, `ok +sampling`)
		set(t, "/proc/sys/kernel/perf_event_paranoid", "2")
		doctor(t, five, 0, `ok +capabilities`)
	})
	t.Run("kptr_restrict is no matter", func(t *testing.T) {
		set(t, "/proc/sys/kernel/kptr_restrict", "2")
		doctor(t, nil, 0, `ok +kernel_names`)
	})
	t.Run("hidepid", func(t *testing.T) {
		check(t, unix.Mount("", "/proc", "", unix.MS_REMOUNT, "hidepid=2"))
		doctor(t, five[:2], 1, `PROBLEM +state +/proc hides process 1 .*\n.*CAP_SYS_PTRACE`, "--pid=1")
	})
	t.Run("lockdown", func(t *testing.T) {
		check(t, unix.Mount("none", "/sys/kernel/security", "securityfs", 0, ""))
		set(t, "/sys/kernel/security/lockdown", "integrity")
		doctor(t, nil, 0, `ok +lockdown +integrity`)
		set(t, "/sys/kernel/security/lockdown", "confidentiality")
		doctor(t, nil, 1, `PROBLEM +lockdown .*\n.*lockdown=integrity`)
		check(t, unix.Unmount("/sys/kernel/security", 0))
		doctor(t, nil, 1, `PROBLEM +sampling .*\n.*lockdown`)
	})
}
