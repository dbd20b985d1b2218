package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/jitprof/jitprof/exporters/parca"
	"github.com/jitprof/jitprof/internal/labels"
)

// pushFlags let convert send its profile to Parca. It calls check before its work, and push after it.
type pushFlags struct {
	RemoteStore            remoteStoreFlags  `embed:"" prefix:"remote-store-" group:"Parca"`
	MetadataExternalLabels map[string]string `placeholder:"KEY=VALUE;..." group:"Parca" help:"Labels to put on the pushed profile."`
}

func (f *pushFlags) wanted() bool { return f.RemoteStore.Address != "" }

func (f *pushFlags) check(to string) error {
	if f.wanted() && to != "pprof" {
		return errors.New("--remote-store-address pushes a profile: give --to pprof")
	}
	if len(f.MetadataExternalLabels) > 0 && !f.wanted() {
		return errors.New("--metadata-external-labels labels a push: give --remote-store-address too")
	}
	return labels.CheckExternal(f.MetadataExternalLabels)
}

// push sends p with the labels, which replace any of the same name, and says where Parca has it. It
// leaves p as it is.
func (f *pushFlags) push(p *profile.Profile, note func(format string, args ...any)) error {
	external := map[string][]string{}
	for name, value := range f.MetadataExternalLabels {
		external[name] = []string{value}
	}
	p = p.Copy()
	for _, s := range p.Sample {
		if len(s.Label) == 0 {
			s.Label = external
		} else {
			maps.Copy(s.Label, external)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), f.RemoteStore.FlushTimeout)
	defer cancel()
	types, err := parca.Push(ctx, f.RemoteStore.config(), p)
	if err != nil {
		return fmt.Errorf("push to Parca at %s: %w", f.RemoteStore.Address, err)
	}
	when := "now"
	if p.TimeNanos != 0 {
		when = time.Unix(0, p.TimeNanos).UTC().Format(time.RFC3339)
	}
	note("pushed to Parca as %s, dated %s", strings.Join(types, " and "), when)
	return nil
}
