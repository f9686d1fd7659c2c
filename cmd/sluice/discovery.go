package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice-gateway/sluice/internal/backend/discovery"
	"github.com/sluice-gateway/sluice/internal/backend/probe"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

// probeNames returns the configuration with the replicas that its names stand for, and how many lookups failed.
func probeNames(ctx context.Context, w io.Writer, cfg *config.Config) (expanded *config.Config, failed int) {
	var finder discovery.Finder
	finder.Look(ctx, cfg, slog.New(slog.DiscardHandler))
	for _, lookup := range finder.Describe() {
		severity := probe.OK
		if lookup.Problem != "" {
			severity, failed = probe.Failure, failed+1
		} else if lookup.Addresses == 0 {
			severity = probe.Warning
		}
		fmt.Fprintf(w, "%s: %s\n", severity, describeLookup(lookup))
	}
	return finder.Expand(cfg), failed
}

func printLookups(w io.Writer, lookups []status.Lookup) {
	for _, lookup := range lookups {
		fmt.Fprintf(w, "discovery: %s\n", describeLookup(lookup))
	}
}

func describeLookup(l status.Lookup) string {
	addresses := english.Plural(l.Addresses, "address", "addresses")
	switch {
	case l.Problem == "":
		return fmt.Sprintf("%s has %s", l.Name, addresses)
	case l.Answered.IsZero():
		return fmt.Sprintf("%s CAN'T BE LOOKED UP (%s)", l.Name, printable(l.Problem))
	}
	return fmt.Sprintf("%s CAN'T BE LOOKED UP (%s), and keeps the %s that it had at %s", l.Name, printable(l.Problem), addresses, l.Answered.Format(time.RFC3339))
}
