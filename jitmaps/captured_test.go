package jitmaps

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func readFile(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

const endOfTime = Forever - 1

func indexFile(tb testing.TB, path string) *Index {
	x, follow := NewIndex(Limits{}), followDump
	if filepath.Ext(path) == ".map" {
		follow = followMap
	}
	follow(tb, x).append(endOfTime, string(readFile(tb, path)))
	return x
}

// plainMap reads a map by other means than the package.
func plainMap(data []byte) (entries []Entry) {
	for _, m := range regexp.MustCompile(`(?m)^(?:0x)?(\w+) (?:0x)?(\w+) (.*\S)`).FindAllSubmatch(data, -1) {
		start, err1 := strconv.ParseUint(string(m[1]), 16, 64)
		size, err2 := strconv.ParseUint(string(m[2]), 16, 64)
		if err1 == nil && err2 == nil && start+size >= start {
			entries = append(entries, Entry{Addr(start), size, string(m[3])})
		}
	}
	return entries
}

// plainDump reads a dump by other means than the package, and regardless of the framing: it finds
// whole LOAD records by the writer's pid in them.
func plainDump(data []byte) (entries []Entry) {
	le := binary.LittleEndian
	for at := 40; at+56 < len(data); at++ {
		if r := data[at:]; le.Uint32(r) == 0 && bytes.Equal(r[16:20], data[20:24]) && int(le.Uint32(r[4:])) <= len(r) {
			name, _, _ := bytes.Cut(r[56:], []byte{0})
			if size := le.Uint64(r[40:]); uint64(le.Uint32(r[4:])) == 57+uint64(len(name))+size {
				entries = append(entries, Entry{Addr(le.Uint64(r[32:])), size, string(name)})
			}
		}
	}
	return entries
}

// TestCapturedFiles reads what real runtimes wrote, and a larger collection if it lies beside the repository.
func TestCapturedFiles(t *testing.T) {
	damaged := map[string]int{
		"python3.13.16-fork-parent-corrupt.dump": 1, "jit-julia-partial.dump": 1, "perf-1.map": 3,
	}
	torn := []string{"dotnet10-truncated.dump"}
	paths, _ := filepath.Glob("testdata/*.*")
	more, _ := filepath.Glob("../../shared/samples/*/*.*")
	for _, path := range append(paths, more...) {
		read := map[string]func([]byte) []Entry{".map": plainMap, ".dump": plainDump}[filepath.Ext(path)]
		if read == nil {
			continue
		}
		name := filepath.Base(path)
		t.Run(name, func(t *testing.T) {
			data := readFile(t, path)
			want := read(data)
			var got []Entry
			summary, err := Scan(bytes.NewReader(data), int64(len(data)), func(e Entry) error {
				got = append(got, e)
				return nil
			})
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("Scan gave %d entries and %v; want %d entries", len(got), err, len(want))
			}
			if summary.Damaged != damaged[name] || (summary.TornBytes > 0) != slices.Contains(torn, name) {
				t.Errorf("damage %+v, and %d torn bytes", summary.Damage, summary.TornBytes)
			}

			x := indexFile(t, path)
			if s := x.Stats(); s.Damaged != damaged[name] || s.OverLimit != 0 {
				t.Errorf("Stats() = %+v", s)
			}
			for i, e := range want {
				overlaps := func(later Entry) bool { return later.Start < e.end() && e.Start < later.end() }
				if e.Size > 0 && !slices.ContainsFunc(want[i+1:], overlaps) {
					wantName(t, x, e.Start, endOfTime, e.Name)
					wantName(t, x, e.end()-1, endOfTime, e.Name)
				}
			}
		})
	}
}

func TestCapturedLines(t *testing.T) {
	for _, c := range []struct {
		dump string
		a    Addr
		file string
		line int
	}{
		{"llvm19-jitlink-garbage-flags.dump", 0x7fe40d601000, "/srv/app/workloads/chain.c", 5},
		{"llvm19-rtdyld-listener.dump", 0x7fae8a7b50c0, "/srv/app/workloads/chain.c", 7},
		{"julia1.12.dump", 0x7f8bc4100000 + 56, "./expr.jl", 354},
		{"julia1.12.dump", 0x7f8bc4100000 + 57, "./expr.jl", 355},
		{"erlang25.filtered.dump", 0x7f1a68d98f00 + 99, "chain.erl", 5},
		{"erlang25.filtered.dump", 0x7f1a68d98f00 + 100, "chain.erl", 6},
		{"node20.filtered.dump", 0x7f996f7c4500 + 20, "node:internal/util", 683},
	} {
		wantLine(t, indexFile(t, "testdata/"+c.dump), c.a, endOfTime, c.file, c.line)
	}
}

// Node 20 garbles the names of the user's scripts in its line tables, and no others.
func TestNodeLines(t *testing.T) {
	const path = "testdata/node20.filtered.dump"
	x := indexFile(t, path)
	for _, e := range plainDump(readFile(t, path)) {
		c, _ := x.Lookup(e.Start, endOfTime)
		for a := e.Start; a < e.end(); a++ {
			file, _, ok := x.Line(c, a)
			if ok && !strings.HasPrefix(file, "node:") && !strings.Contains(e.Name, " "+file+":") {
				t.Fatalf("%s is in the file %q", e.Name, file)
			}
			if !ok && a == e.end()-1 && strings.Contains(e.Name, " node:") {
				t.Errorf("%s has no lines", e.Name)
			}
		}
	}
}

func TestCapturedFrames(t *testing.T) {
	for name, hasFrames := range map[string]func(string) bool{
		"llvm19-jitlink-garbage-flags.dump":      func(string) bool { return true },
		"llvm19-jitlink-multigraph.dump":         func(name string) bool { return name != "zoo_nounwind" },
		"llvm19-rtdyld-listener.dump":            func(string) bool { return false },
		"node20.filtered.dump":                   func(name string) bool { return strings.HasPrefix(name, "JS:*") },
		"python3.13.16-fork-parent-corrupt.dump": func(string) bool { return true },
	} {
		x := indexFile(t, "testdata/"+name)
		for _, e := range plainDump(readFile(t, "testdata/"+name)) {
			if _, ok := x.EHFrame(e.Start, endOfTime); ok != hasFrames(e.Name) {
				t.Errorf("%s: EHFrame of %s = %v", name, e.Name, ok)
			}
		}
	}
}
