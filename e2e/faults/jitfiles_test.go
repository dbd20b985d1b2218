//go:build e2e

package faults

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jitprof/jitprof/e2e/internal/harness"
)

// TestJITFiles gives each scenario a tenant, and all of them one agent and one window. A scenario
// must run jit_a and jit_b for a stint each.
func TestJITFiles(t *testing.T) {
	const other = arena + 64
	// A map's entry counts from up to two ticks before it is written, so old code must have stopped by then.
	const retirement = 50 * time.Millisecond
	both := func(p *tenant, compile func(variant, int64), first, second int64) {
		compile(a, first)
		p.run(a, first)
		compile(b, second)
		p.run(b, second)
	}
	withFlags := func(flags uint64) func(*node, *tenant) {
		return func(_ *node, p *tenant) { p.beginDump(".", flags, syscall.MAP_PRIVATE).alternate() }
	}
	scenarios := []struct {
		name string
		play func(*node, *tenant)
	}{
		{"partial-overlap", func(n *node, p *tenant) {
			p.compileToMap(a, arena)
			p.run(a, arena)
			n.awaitOpen(p, p.mapName())
			time.Sleep(retirement)
			p.compileToMap(b, arena+4)
			p.run(b, arena+4)
		}},
		{"newline-in-name", func(_ *node, p *tenant) {
			p.append(p.mapName(), mapLine(arena+page/2, "RegExp:^first\nsecond$"))
			both(p, p.compileToMap, arena, other)
		}},
		{"file-at-offset", func(_ *node, p *tenant) {
			for v, flags := range map[variant]int{a: syscall.MAP_PRIVATE, b: syscall.MAP_SHARED} {
				p.append(v.jit(), append(make([]byte, 3*page+128), v.code()...))
				address := p.do("file", v.jit(), 0, 3*page, flags) + 128
				p.append(p.mapName(), mapLine(address, v.jit()))
				p.run(v, address)
			}
		}},
		{"distant-dump", func(_ *node, p *tenant) {
			both(p, p.beginDump(filepath.Join(".debug", "jit", rand.Text()), 0, syscall.MAP_PRIVATE).compile, arena, other)
		}},
		{"shared-marker", func(_ *node, p *tenant) { both(p, p.beginDump(".", 0, syscall.MAP_SHARED).compile, arena, other) }},
		{"double-mapped", func(_ *node, p *tenant) {
			const pages = 3000
			writable := p.do("double", 2*arena, pages)
			for v, i := range map[variant]int64{a: 0, b: pages - 1} {
				p.generate(v, writable+i*page)
				p.append(p.mapName(), mapLine(2*arena+2*i*page, v.jit()))
				p.run(v, 2*arena+2*i*page)
			}
		}},
		{"merged-mapping", func(_ *node, p *tenant) {
			d := p.dump()
			p.do("anonymous", arena+page, page, syscall.PROT_READ|syscall.PROT_WRITE)
			d.compile(a, arena)
			p.runFor(a, arena, stint/6)
			p.do("protect", arena+page, page, rwx)
			d.compile(b, arena+page)
			p.run(a, arena)
			p.run(b, arena+page)
		}},
		{"restarted-dump", func(n *node, p *tenant) {
			d := p.dump()
			d.compile(a, arena)
			p.run(a, arena)
			n.awaitOpen(p, d.file)
			must(p.t, os.Truncate(p.path(d.file), 0))
			p.dump().compile(b, other)
			p.run(b, other)
		}},
		{"two-appenders", func(_ *node, p *tenant) {
			first := p.dump()
			first.compile(a, arena)
			p.dump().compile(b, other) // with a header of its own, and the same index
			p.run(a, arena)
			p.run(b, other)
		}},
		{"junk-flags-even", withFlags(0x7f3a9c55d0e1b246)},
		{"junk-flags-odd", withFlags(0x7f3a9c55d0e1b247)},
		{"false-tsc-flag", withFlags(1)},
		{"torn-line", func(n *node, p *tenant) {
			for v, address := range map[variant]int64{a: arena, b: other} {
				n.tear(p, v, address, p.mapName(), mapLine(address, v.jit()))
			}
		}},
		{"torn-record", func(n *node, p *tenant) {
			d := p.dump()
			for v, address := range map[variant]int64{a: arena, b: other} {
				n.tear(p, v, address, d.file, d.load(p.do("clock"), address, v.jit(), v.code()))
			}
		}},
	}

	n := startNode(t, oneWindow)
	for _, s := range scenarios {
		s.play(n, n.admit(lease{name: s.name}))
	}
	stacks := n.finish()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			expectBothJITs(t, of(stacks, s.name))
			if reasons := n.complaints(s.name); len(reasons) > 0 {
				t.Errorf("the log complains: %q", reasons)
			}
		})
	}
}

// tear runs a function while the last bytes of its entry are still to be written.
func (n *node) tear(p *tenant, v variant, address int64, file string, entry []byte) {
	n.t.Helper()
	p.generate(v, address)
	p.append(file, entry[:len(entry)-3])
	p.run(v, address)
	n.awaitOpen(p, file)
	p.append(file, entry[len(entry)-3:])
}

// awaitOpen waits until the agent follows one of a tenant's files.
func (n *node) awaitOpen(p *tenant, name string) {
	n.t.Helper()
	wanted, err := os.Stat(p.path(name))
	must(n.t, err)
	harness.Eventually(n.t, "the agent to open "+name, func() bool {
		for fd := range n.descriptors() {
			if open, err := os.Stat(fmt.Sprintf("/proc/%d/fd/%s", n.PID, fd)); err == nil && os.SameFile(open, wanted) {
				return true
			}
		}
		return false
	})
}

func TestFiveMillionLinesOverAThousandAddresses(t *testing.T) {
	const lines, addresses, batches = 5_000_000, 1000, 25
	n := startNode(t)
	p := n.admit(lease{name: "recompiler"})
	p.compileToMap(a, arena)
	p.run(a, arena)
	n.settle()
	memory, read := n.peakMemory(), n.figure("io", "rchar")

	var written int64
	for batch := range batches {
		var text []byte
		for i := batch * lines / batches; i < (batch+1)*lines/batches; i++ {
			text = fmt.Appendf(text, "%x 40 recompiled_function_%d\n", 2*arena+i%addresses*64, i)
		}
		p.append(p.mapName(), text)
		written += int64(len(text))
		n.NextWindow()
	}
	p.compileToMap(b, arena+64)
	p.run(b, arena+64)
	n.settle()
	memory, read = n.peakMemory()-memory, n.figure("io", "rchar")-read
	t.Logf("%d MiB written, %d MiB read, and the peak rose by %d MiB", written>>20, read>>20, memory>>20)
	if read > written*5/4 || memory > written/4 {
		t.Error("want the reads to follow the new bytes, and the memory the live functions")
	}
	expectBothJITs(t, of(n.finish(), p.name))
}

func TestDumpOf200000Functions(t *testing.T) {
	t.Parallel()
	const functions, bytesEach = 200_000, 400
	n := startNode(t)
	p := n.admit(lease{name: "large-module"})
	d := p.dump()
	d.compile(a, arena)
	p.run(a, arena)
	n.settle()
	memory, descriptors := n.peakMemory(), len(n.descriptors())

	var records []byte
	for now, i := p.do("clock"), int64(0); i < functions; i++ {
		records = append(records, d.load(now, 2*arena+i*64, fmt.Sprintf("wasm[0]::function[%d]", i), a.code())...)
	}
	d.append(d.file, records)
	d.compile(b, arena+64)
	p.run(b, arena+64)
	n.settle()
	memory, descriptors = n.peakMemory()-memory, len(n.descriptors())-descriptors
	t.Logf("the peak rose by %d MiB, and the descriptors by %d", memory>>20, descriptors)
	if memory > functions*bytesEach || descriptors > 4 {
		t.Errorf("want at most %d bytes for each function, and no descriptors", bytesEach)
	}
	expectBothJITs(t, of(n.finish(), p.name))
}
