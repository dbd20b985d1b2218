package memo

import "testing"

func TestWhatIsUsedStaysAndTheRestIsBounded(t *testing.T) {
	c := Cache[int, int]{Limit: 8}
	c.Put(-1, 42)
	for i := range 1000 {
		c.Put(i, i)
		if v, ok := c.Get(-1); !ok || v != 42 {
			t.Fatalf("after %d other entries, the one in use is %d, %t", i, v, ok)
		}
		if n := len(c.young) + len(c.old); n > 2*c.Limit {
			t.Fatalf("holds %d entries", n)
		}
	}
	c.Age()
	c.Get(-1)
	c.Age()
	if _, ok := c.Get(999); ok {
		t.Error("an entry outlived two ages without a use")
	}
	c.Delete(-1)
	if _, ok := c.Get(-1); ok {
		t.Error("a deleted entry is still there")
	}
}
