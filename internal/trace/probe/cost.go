package probe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jitprof/jitprof/internal/addr"
	"github.com/jitprof/jitprof/internal/mono"
	"github.com/jitprof/jitprof/internal/process"
	"github.com/jitprof/jitprof/internal/stall"
	"github.com/jitprof/jitprof/internal/trace/sites"
)

// Mechanism is a kind of probe.
type Mechanism uint8

// The mechanisms.
const (
	Uprobe Mechanism = iota
	Breakpoint
)

func (m Mechanism) String() string { return [...]string{"uprobes", "hardware breakpoints"}[m] }

// Cost is what the probes on an entry and a return do to a call, as medians.
type Cost struct {
	Mechanism Mechanism
	// Added is how much longer the call takes, and Seen the part of that which lies between the probes.
	Added, Seen time.Duration
}

//go:noinline
func nextToNothing(n int) int { return n + 1 }

// Measure times a function of the calling program, with probes and without.
func Measure(m Mechanism) (Cost, error) {
	const calls = 501
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	medianCall := func() time.Duration {
		times := make([]time.Duration, calls)
		for i := range times {
			began := time.Now()
			nextToNothing(i)
			times[i] = time.Since(began)
		}
		return median(times)
	}
	plain := medianCall()

	s, err := Open(Config{MaxRate: calls, RingSize: 1 << 17})
	if err != nil {
		return Cost{}, err
	}
	defer s.Close()
	g, err := s.probeOwn(m, reflect.ValueOf(nextToNothing).Pointer())
	if err != nil {
		return Cost{}, err
	}
	defer g.Close()
	cost := Cost{Mechanism: m, Added: medianCall() - plain}

	var seen []time.Duration
	var entered mono.Time
	for _, e := range s.Read(nil) {
		if e.Site == 0 {
			entered = e.Time
		} else {
			seen = append(seen, e.Time.Sub(entered))
		}
	}
	if len(seen) < calls { // Go's preemption can make a breakpoint fire twice
		return Cost{}, fmt.Errorf("%v saw %d of %d calls in jitprof itself", m, len(seen), calls)
	}
	cost.Seen = median(seen)
	return cost, nil
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// probeOwn probes a small function of the calling program: with breakpoints, on the calling thread.
func (s *Session) probeOwn(m Mechanism, function uintptr) (g *Group, err error) {
	self, err := process.Open(&stall.Guard{}, os.Getpid(), os.Getpid(), 0)
	if err != nil {
		return nil, err
	}
	defer self.Close()
	memory, err := self.Memory()
	if err != nil {
		return nil, err
	}
	code := sites.Part{Start: addr.Virtual(function), Code: make([]byte, 256)}
	if _, err := memory.ReadAt(code.Code, int64(function)); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	mappings, err := self.Mappings()
	if err != nil {
		return nil, err
	}
	var list []Site
	for _, site := range sites.Trail(code, func(addr.Virtual) bool { return false }).Sites {
		if mapping := process.MappingAt(mappings, site.Address); mapping != nil {
			list = append(list, Site{Site: site, Offset: mapping.OffsetOf(site.Address)})
		}
	}
	if m == Uprobe {
		g, err = s.Uprobes(self.PID, "/proc/self/exe", list)
	} else {
		g, err = s.Breakpoints(func() []int { return []int{unix.Gettid()} }, list)
	}
	if err != nil {
		return nil, err
	}
	if err := g.Enable(); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}
