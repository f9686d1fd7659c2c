package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

type statusCommand struct {
	Format  string     `enum:"table,json" default:"table" help:"table or json."`
	Gateway adminFlags `embed:""`
}

func (s *statusCommand) Run(ctx context.Context, c console) error {
	client := s.Gateway.client()
	defer client.Close()
	state, err := client.Status(ctx)
	if err != nil {
		return err
	}
	if s.Format == "json" {
		return json.NewEncoder(c.out).Encode(state)
	}
	fmt.Fprintf(c.out, "%s is %s: Sluice %s, up %s\n", state.Gateway, state.State, state.Version, time.Since(state.Started).Round(time.Second))
	printLedger(c.out, state.Ledger)
	for _, p := range state.Panics {
		fmt.Fprintf(c.out, "A BUG HAS RESTARTED the task %q %s, last at %s; the log has the stack: %s\n",
			p.Task, english.Plural(int(p.Panics), "time", ""), p.Last.Format(time.RFC3339), printable(p.Error))
	}
	printPeers(c.out, state.Sharing)
	printAlerts(c.out, state)
	printLookups(c.out, state.Discovery)
	printAbsentDrains(c.out, state.AbsentDrains)
	if state.ReloadError != "" {
		fmt.Fprintf(c.out, "THE LAST RELOAD WAS REFUSED, and the old configuration is running:\n  %s\n", strings.ReplaceAll(state.ReloadError, "\n", "\n  "))
	}
	for _, model := range state.Models {
		fmt.Fprintln(c.out)
		printLevel(c.out, model)
		scaling := model.Scaling
		fmt.Fprintf(c.out, "  scaling: %d usable, %d desired; load %g; queue age %.0f ms; %d tokens pending\n",
			scaling.Replicas, scaling.DesiredReplicas, scaling.Load, scaling.QueueAgeMS, scaling.PendingTokens)
		printBackends(c.out, model.Backends)
		printTelemetry(c.out, model.Backends)
	}
	printTeams(c.out, state.Teams)
	if len(state.Rules) > 0 {
		fmt.Fprintln(c.out, "\nlearned rules")
		printRules(c.out, "  ", state.Rules)
	}
	return nil
}

func printLedger(w io.Writer, health ledger.Health) {
	durability := "records are durable"
	if !health.Durable {
		durability = "RECORDS ARE NOT DURABLE"
	}
	fmt.Fprintf(w, "ledger: %s; %d in the journal, %d in memory, %d dropped, %d damaged lines\n",
		durability, health.Backlog, health.Held, health.Dropped, health.Corrupt)
	for _, problem := range health.Problems {
		fmt.Fprintf(w, "  PROBLEM: %s\n", printable(problem))
	}
}

func printPeers(w io.Writer, health *peers.Health) {
	if health == nil {
		return
	}
	var names []string
	for _, peer := range health.Peers {
		if !peer.InStep {
			peer.Name += " (NOT HEARD)"
		}
		names = append(names, printable(peer.Name))
	}
	fmt.Fprintf(w, "redis: %s; other gateways: %s\n", health.Redis, cmp.Or(strings.Join(names, ", "), "none"))
	if !health.Connected {
		fmt.Fprintf(w, "  PROBLEM: this gateway goes by its own load, and its share of each max_concurrency: %s\n", printable(health.Problem))
	}
}

func printBackends(w io.Writer, backends []status.Backend) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  backend\tengine\tmodel\thealth\tbreaker\tin flight\tpending tokens\tcached tokens")
	for _, b := range backends {
		health, load := "up", strconv.Itoa(b.InFlight)
		if !b.Healthy {
			health = "DOWN"
		}
		if b.Drain != nil {
			health += ", DRAINED"
		}
		if b.Seats > 0 {
			load += "/" + strconv.Itoa(b.Seats)
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\t%s\t%d\t%d/%d\n",
			b.Name, b.Engine, printable(b.Model), health, b.Breaker, load, b.PendingTokens, b.IndexedTokens, b.KVTokens)
	}
	table.Flush()
	for _, b := range backends {
		if b.Drain != nil {
			fmt.Fprintf(w, "  %s: %s; %d still in flight\n", b.Name, describeDrain(*b.Drain), b.InFlight)
		}
		for _, problem := range b.Problems {
			fmt.Fprintf(w, "  %s: %s\n", b.Name, printable(problem))
		}
	}
}

func printLevel(w io.Writer, m status.Model) {
	fmt.Fprintf(w, "%s is at level %s (%s); %d queued\n", m.Name, m.Level, m.Mode, m.Queued)
	for _, line := range m.Explanation {
		fmt.Fprintf(w, "  %s\n", printable(line))
	}
}

// printable keeps somebody else's text from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
