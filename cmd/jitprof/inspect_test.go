package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func runInspect(c inspectCommand) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	err = c.Run(&streams{stdout: &out, stderr: &errOut})
	return out.String(), errOut.String(), err
}

func fileToInspect(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "perf-1.map")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestInspectLists(t *testing.T) {
	path := fileToInspect(t, "0x00AB 0x1F int f(a b)\r\n\nbroken\n100 0 \x1b[2J\n200 8 torn")
	stdout, stderr, err := runInspect(inspectCommand{List: true, File: path})
	if want := "ab 1f int f(a b)\n100 0 \\x1b[2J\n200 8 torn\n"; stdout != want || err != nil {
		t.Errorf("got %q, %v; want %q", stdout, err, want)
	}
	if !strings.Contains(stderr, "line 3:") || !strings.Contains(stderr, "10 bytes of an unfinished line") {
		t.Errorf("the warnings lack the damaged line or the torn one:\n%s", stderr)
	}
}

func TestInspectDescribes(t *testing.T) {
	for name, wants := range map[string][]string{
		"llvm19-jitlink-garbage-flags.dump": {
			"pid 16249", "little-endian", "counter", "1 close, 4 debug info, 4 load, 1 unwinding info", "1 absolute", "damage:     none",
		},
		"python3.13.16-fork-parent-corrupt.dump": {"offset 47830:", ".eh_frame first"},
		"dotnet10-truncated.dump":                {"32854 bytes of an unfinished record"},
		"node20.filtered.dump":                   {"damage:     none", "header only"},
		"hotspot17.map":                          {"perf map", "functions:  296,"},
	} {
		stdout, _, err := runInspect(inspectCommand{File: filepath.Join("../../jitmaps/testdata", name)})
		for _, want := range wants {
			if err != nil || !strings.Contains(stdout, want) {
				t.Errorf("%s: %v; want %q in:\n%s", name, err, want, stdout)
			}
		}
	}
}

func TestInspectRefuses(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		fileToInspect(t, "some\nprose\n"):                   "neither a jitdump",
		fileToInspect(t, "DTiJ"+strings.Repeat("\x00", 40)): "header claims a size of 0",
		fileToInspect(t, "DTiJ\x01"):                        "ends within",
		fileToInspect(t, "100 10 a\r200 10 b\r"):            "carriage returns",
		fifo:                                                "not a regular file",
		fifo + ".missing":                                   "no such file",
	} {
		if _, _, err := runInspect(inspectCommand{File: path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
