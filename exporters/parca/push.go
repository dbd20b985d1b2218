package parca

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/google/pprof/profile"
)

// otherProfileName keeps profiles that are not samples of CPU time apart from the agent's.
const otherProfileName = "jitprof"

// Push sends one valid profile of any kind, retrying until ctx ends, and returns an error unless Parca
// has taken all of it. CPU samples are filed as an Exporter files them. Of any other profile, each sample
// type becomes a profile type named jitprof. Push returns the types, as a query names them.
//
// A profile that has no time is filed under the present. c.MaxQueueBytes does not apply.
func Push(ctx context.Context, c Config, p *profile.Profile) (types []string, err error) {
	name, sampleTypes := otherProfileName, p.SampleType
	if checkHeader(p) == nil {
		name, sampleTypes = cpuProfileName, p.SampleType[:1]
	}
	c.MaxQueueBytes = math.MaxInt
	e, err := New(c)
	if err != nil {
		return nil, err
	}
	for i := range sampleTypes {
		one := column(p, i)
		if len(one.Sample) == 0 {
			continue
		}
		err = errors.Join(err, e.enqueue(name, one))
		types = append(types, profileType(name, one))
	}
	switch unsent := e.Close(ctx); {
	case unsent != nil && speaksPlaintext(e.sender.lastErr):
		return nil, errors.New(plaintextHint)
	case unsent != nil:
		return nil, cmp.Or(e.sender.lastErr, unsent)
	case e.sender.rejection != nil:
		return nil, fmt.Errorf("the server rejected the profile: %w", e.sender.rejection)
	case len(types) == 0:
		return nil, errors.New("the profile is empty")
	}
	return types, err
}

// column returns one sample type of p as a profile of its own, with all that Parca needs of a header.
func column(p *profile.Profile, i int) *profile.Profile {
	one := &profile.Profile{
		SampleType: p.SampleType[i : i+1], PeriodType: p.PeriodType, Period: max(p.Period, 1),
		TimeNanos: cmp.Or(p.TimeNanos, time.Now().UnixNano()), DurationNanos: p.DurationNanos,
	}
	if one.PeriodType == nil || one.PeriodType.Type == "" {
		one.PeriodType = p.SampleType[i]
	}
	for _, s := range p.Sample {
		if s.Value[i] > 0 {
			one.Sample = append(one.Sample, &profile.Sample{Location: s.Location, Label: s.Label, Value: s.Value[i : i+1]})
		}
	}
	return one
}

func profileType(name string, p *profile.Profile) string {
	text := fmt.Sprintf("%s:%s:%s:%s:%s", name, p.SampleType[0].Type, p.SampleType[0].Unit, p.PeriodType.Type, p.PeriodType.Unit)
	if p.DurationNanos != 0 {
		text += ":delta"
	}
	return text
}
