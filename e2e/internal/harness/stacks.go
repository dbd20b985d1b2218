package harness

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
)

// Stack is some samples with the same frames.
type Stack struct {
	// Frames begins at the root. An unnamed frame is its file's name and an offset.
	Frames []string
	Count  int64
	Labels map[string][]string
}

// String joins the frames with ";".
func (s Stack) String() string { return strings.Join(s.Frames, ";") }

// A Condition picks stacks.
type Condition func(Stack) bool

// Matches picks the stacks whose String holds a match of a pattern.
func Matches(pattern string) Condition {
	re := regexp.MustCompile(pattern)
	return func(s Stack) bool { return re.MatchString(s.String()) }
}

// Calls picks the stacks that hold exactly these frames next to each other, outermost first.
func Calls(frames ...string) Condition {
	return Matches(`(^|;)` + regexp.QuoteMeta(strings.Join(frames, ";")) + `(;|$)`)
}

// Label picks the stacks that have a label.
func Label(name, value string) Condition {
	return func(s Stack) bool { return slices.Contains(s.Labels[name], value) }
}

// Not picks the stacks that a condition does not.
func Not(c Condition) Condition { return func(s Stack) bool { return !c(s) } }

// Truncated picks the stacks that are marked so.
func Truncated(s Stack) bool { return strings.Contains(s.String(), "[truncated") }

var libcEntry = regexp.MustCompile(`^(_start|__libc_start_.*|(__GI_)?_*clone3?|start_thread)$|\blibc\.so`)

// Whole picks the stacks that begin where the C library starts a program or a thread, unmarked.
func Whole(s Stack) bool {
	return !Truncated(s) && slices.ContainsFunc(s.Frames[:min(3, len(s.Frames))], libcEntry.MatchString)
}

// Stacks is a profile as text.
type Stacks []Stack

// StacksOf reads a pprof profile.
func StacksOf(p *profile.Profile) (stacks Stacks) {
	for _, sample := range p.Sample {
		s := Stack{Count: sample.Value[0], Labels: sample.Label}
		for _, l := range slices.Backward(sample.Location) {
			for _, line := range slices.Backward(l.Line) {
				s.Frames = append(s.Frames, line.Function.Name)
			}
			if m := cmp.Or(l.Mapping, &profile.Mapping{}); len(l.Line) == 0 {
				s.Frames = append(s.Frames, fmt.Sprintf("%s+%#x", path.Base(m.File), l.Address-m.Start+m.Offset))
			}
		}
		stacks = append(stacks, s)
	}
	return stacks
}

// ReadFolded reads folded stacks.
func ReadFolded(tb testing.TB, text string) (stacks Stacks) {
	tb.Helper()
	for line := range strings.Lines(text) {
		space := strings.LastIndexByte(line, ' ')
		count, err := strconv.ParseInt(strings.TrimSpace(line[space+1:]), 10, 64)
		if err != nil || space < 0 {
			tb.Fatalf("not a folded stack: %q", line)
		}
		stacks = append(stacks, Stack{Frames: strings.Split(line[:space], ";"), Count: count})
	}
	return stacks
}

// Where returns the stacks that meet all the conditions.
func (ss Stacks) Where(conditions ...Condition) Stacks {
	picked := slices.Clone(ss)
	for _, c := range conditions {
		picked = slices.DeleteFunc(picked, Not(c))
	}
	return picked
}

// Samples adds up the counts.
func (ss Stacks) Samples() (n int64) {
	for _, s := range ss {
		n += s.Count
	}
	return n
}

// Percent returns the share of the samples that meet all the conditions, or 0 if there are none.
func (ss Stacks) Percent(conditions ...Condition) float64 {
	return 100 * float64(ss.Where(conditions...).Samples()) / float64(max(ss.Samples(), 1))
}

// AtLeast ends the test unless there are so many samples.
func (ss Stacks) AtLeast(tb testing.TB, samples int64) Stacks {
	tb.Helper()
	if ss.Samples() < samples {
		tb.Fatalf("%d samples, want at least %d:\n%s", ss.Samples(), samples, ss)
	}
	return ss
}

// Expect logs the share of the samples that meet all the conditions. Below a percentage, it fails
// the test and shows the other stacks.
func (ss Stacks) Expect(tb testing.TB, percent float64, what string, conditions ...Condition) {
	tb.Helper()
	got := ss.Percent(conditions...)
	if got >= percent {
		tb.Logf("%.1f%% of %d samples %s, want %g%%", got, ss.Samples(), what, percent)
		return
	}
	others := ss.Where(func(s Stack) bool { return len(Stacks{s}.Where(conditions...)) == 0 })
	tb.Errorf("%.1f%% of %d samples %s, want %g%%; the others:\n%s", got, ss.Samples(), what, percent, others)
}

// String shows the heaviest stacks.
func (ss Stacks) String() string {
	const shown = 10
	counts := map[string]int64{}
	for _, s := range ss {
		counts[s.String()] += s.Count
	}
	heaviest := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
	var text strings.Builder
	for _, stack := range heaviest[:min(shown, len(heaviest))] {
		fmt.Fprintf(&text, "%6d %.2000s\n", counts[stack], stack)
	}
	return text.String()
}
