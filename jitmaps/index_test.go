package jitmaps

import (
	"bytes"
	"cmp"
	"slices"
	"testing"
)

func TestLiveAndNotify(t *testing.T) {
	x, w := NewIndex(Limits{}), little()
	var added []string
	x.Notify(func(e Entry) { added = append(added, e.Name) })
	followDump(t, x).append(30, w.header(0), w.load(10, 0x1000, 16, "old"), w.load(20, 0x1000, 16, "new"))
	followMap(t, x).append(40, "1000 10 new\n", "2000 20 mapped\n")

	if want := []string{"old", "new", "mapped"}; !slices.Equal(added, want) {
		t.Errorf("was told of %q, want %q", added, want)
	}
	live := slices.SortedFunc(x.Live(), func(a, b Entry) int { return cmp.Compare(a.Start, b.Start) })
	if want := []Entry{{0x1000, 16, "new"}, {0x2000, 32, "mapped"}}; !slices.Equal(live, want) {
		t.Errorf("live: got %v, want %v", live, want)
	}
}

func TestBytesAreThoseOfTheVersion(t *testing.T) {
	x, w := NewIndex(Limits{}), little()
	load := func(at Time, code string) string {
		return w.record(0, at, uint32(77), uint32(77), uint64(0), Addr(0x1000), uint64(len(code)), uint64(1), "f\x00", code, "\x00\x00")
	}
	followDump(t, x).append(40, w.header(0), load(10, "\x00\x01\xc3"), load(20, "\x02\x03\xc3"), w.move(30, 0x1000, 0x3000, 3))
	followMap(t, x).append(40, "2000 20 mapped\n")

	for _, c := range []struct {
		a    Addr
		t    Time
		want []byte
	}{{0x1001, 15, []byte{0, 1, 0xc3}}, {0x1001, 25, []byte{2, 3, 0xc3}}, {0x3000, 35, nil}, {0x2000, 45, nil}} {
		code, found := x.Lookup(c.a, c.t)
		if got, ok := x.Bytes(code); !found || ok != (c.want != nil) || !bytes.Equal(got, c.want) {
			t.Errorf("%#x at %d: got %x, want %x", c.a, c.t, got, c.want)
		}
	}
}
