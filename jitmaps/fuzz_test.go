package jitmaps

import (
	"bytes"
	"testing"
)

// fuzzFollower grows a file in two steps and then shrinks it, under tight limits.
func fuzzFollower(t *testing.T, follow func(testing.TB, *Index) *followed, data []byte, cut uint16) {
	limits := Limits{NameSize: 40, Functions: 20, DeadVersions: 8, PollBytes: 100}
	head, tail := string(data[:int(cut)%(len(data)+1)]), string(data[int(cut)%(len(data)+1):])
	x := NewIndex(limits)
	f := follow(t, x)
	for i, content := range []string{head, head + tail, tail, head} {
		f.data = []byte(content)
		for more, polls := true, 0; more; polls++ {
			if more, _ = f.Poll(int64(len(content)), Time(i+1)<<50); polls > 2*len(content)+2 {
				t.Fatal("Poll makes no progress")
			}
		}
	}
	if s := x.Stats(); s.Live < 0 || s.Live > limits.Functions || s.LiveBytes < uint64(s.Live) {
		t.Fatalf("Stats() = %+v", s)
	}
	f.data = data
	_, _ = Scan(bytes.NewReader(data), int64(len(data)), func(e Entry) error {
		for _, at := range []Time{0, 2 << 50, endOfTime} {
			x.EHFrame(e.Start, at)
			c, ok := x.Lookup(e.Start, at)
			if ok && (uint64(e.Start-c.Start) >= c.Size || at < c.Since || at >= c.Until || len(c.Name) > limits.NameSize) {
				t.Fatalf("Lookup(%v, %d) = %+v", e.Start, at, c)
			}
			x.Line(c, e.Start)
			x.Bytes(c)
		}
		return nil
	})
}

func FuzzMap(f *testing.F) {
	f.Add([]byte("0x100 40 a b\r\n110 10 c\n\n120 40 d\nbroken\n100 40 a b\n"), uint16(20))
	f.Fuzz(func(t *testing.T, data []byte, cut uint16) { fuzzFollower(t, followMap, data, cut) })
}

func FuzzDump(f *testing.F) {
	w := little()
	f.Add(readFile(f, "testdata/llvm19-jitlink-multigraph.dump"), uint16(300))
	f.Add([]byte(w.header(0)+w.lines(1, 0x100, row{0, 1, "a"}, row{2, 2, "\xff"})+
		w.unwinding(1, 4, w.frames(0x108, 0x100, 8)+"\x01\x1b\x03\x3b")+w.load(1, 0x100, 8, "a")+
		w.move(2, 0x100, 0x104, 8)+w.load(3, 0x100, 8, "b")), uint16(500))
	f.Add([]byte(w.header(0)+w.lines(1, 0x100, row{0, 1, "\x8d*\x00\x00j"}, row{2, 2, "\x8d*\x00\x00j"})+w.load(1, 0x100, 8, "JS:*f /a.js:1:2")), uint16(0))
	f.Fuzz(func(t *testing.T, data []byte, cut uint16) { fuzzFollower(t, followDump, data, cut) })
}
