package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/sys/unix"

	"github.com/jitprof/jitprof/agent"
)

// targetFlags are the TARGET of the command line.
type targetFlags struct {
	PID     []int    `name:"pid" placeholder:"N" help:"A running process. Repeat it for more."`
	Cgroup  string   `placeholder:"PATH" help:"A cgroup v2 directory, with its subgroups."`
	Command []string `arg:"" optional:"" passthrough:"partial" help:"A command to run, after --. All that follows it is its own."`
}

// Validate is called by kong for every command. It refuses an empty target, such as the output of a pgrep
// that found nothing, which would otherwise mean the whole node.
func (*commandLine) Validate(parsed *kong.Context) error {
	for _, given := range parsed.Path {
		if given.Flag == nil || given.Flag.Name != "pid" && given.Flag.Name != "cgroup" {
			continue
		}
		if value := parsed.Value(given); value.Kind() == reflect.Slice && value.Len() == 0 || value.Equal(reflect.ValueOf("")) {
			return fmt.Errorf("--%s is empty", given.Flag.Name)
		}
	}
	return nil
}

// target is what is profiled, and for a command, its life.
type target struct {
	agent.Target
	stdout  *os.File
	path    string
	args    []string
	child   *os.Process
	exited  chan struct{}
	outcome unix.WaitStatus
}

func (f *targetFlags) target() (*target, error) {
	t := &target{Target: agent.Target{PIDs: f.PID, Cgroup: f.Cgroup}, stdout: os.Stdout, args: f.Command}
	if len(t.args) > 0 && t.args[0] == "--" {
		t.args = t.args[1:]
		if len(t.args) == 0 {
			return nil, errors.New("give a command after --")
		}
	}
	if len(t.args) == 0 {
		return t, nil
	}
	var err error
	if t.path, err = exec.LookPath(t.args[0]); err != nil {
		advice := "give its full path"
		if _, notNumber := strconv.Atoi(t.args[0]); notNumber == nil {
			advice = "for a running process, give --pid " + t.args[0]
		} else if errors.Is(err, fs.ErrPermission) {
			advice = "make it executable, or put its interpreter before it"
		}
		return nil, fmt.Errorf("cannot run %s (%w); %s", t.args[0], errors.Unwrap(err), advice)
	}
	t.DescendantsOf = os.Getpid()
	// A daemon's parent exits, and it then stays a descendant only of a subreaper.
	return t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// start runs the command, if there is one. The channel is closed when the target has ended, which a
// cgroup or the node never does.
func (t *target) start() (<-chan struct{}, error) {
	t.exited = make(chan struct{})
	switch {
	case len(t.PIDs) > 0:
		go t.awaitPIDs()
	case t.path != "":
		var err error
		if t.child, err = os.StartProcess(t.path, t.args, &os.ProcAttr{Files: []*os.File{os.Stdin, t.stdout, os.Stderr}}); err != nil {
			return nil, fmt.Errorf("cannot run the command: %w", err)
		}
		go t.reap()
	}
	return t.exited, nil
}

func (t *target) awaitPIDs() {
	defer close(t.exited)
	for _, pid := range slices.Compact(slices.Sorted(slices.Values(t.PIDs))) {
		fd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue // it has ended already
		}
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
		}
		unix.Close(fd)
	}
}

// reap waits for the command, and meanwhile for the orphans that come to us.
func (t *target) reap() {
	defer close(t.exited)
	for {
		pid, err := unix.Wait4(-1, &t.outcome, 0, nil)
		if pid == t.child.Pid || err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// stop ends a command that is still running, gently, and returns the status of one that ended by itself.
// After an interrupt it first waits a moment, since Ctrl-C reaches the command too.
func (t *target) stop(interrupted bool) exitStatus {
	const moment, patience = 500 * time.Millisecond, 2 * time.Second
	if t.child == nil || interrupted && t.exitsWithin(moment) {
		return 0
	}
	select {
	case <-t.exited:
		if t.outcome.Signal() == syscall.SIGINT { // before we saw ours
			return 0
		}
		if t.outcome.Signaled() {
			return exitStatus(128 + t.outcome.Signal())
		}
		return exitStatus(t.outcome.ExitStatus())
	default:
	}
	_ = t.child.Signal(syscall.SIGTERM) // fails only if it has just ended
	t.exitsWithin(patience)
	return 0
}

func (t *target) exitsWithin(d time.Duration) bool {
	select {
	case <-t.exited:
		return true
	case <-time.After(d):
		return false
	}
}
