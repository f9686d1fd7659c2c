package main

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/bench"
)

type benchCommand struct {
	Sluice   string        `placeholder:"PATH" help:"The sluice program (default: beside this one, else on PATH)."`
	Nginx    string        `placeholder:"PATH" help:"The nginx program (default: on PATH, else in /usr/sbin)."`
	Only     []string      `placeholder:"SCENARIO" help:"Scenarios to run: small, large, stream, memory, latency; and for growth prompt, replicas, teams, queue, template (default: all)."`
	Proxy    string        `default:"both" enum:"both,nginx,sluice" help:"Proxies to measure: ${enum}."`
	Rounds   int           `default:"5" help:"Rounds for each proxy and scenario, after one to warm up."`
	Duration time.Duration `default:"3s" help:"Length of a round."`
	Replicas int           `default:"4" help:"Backends."`
	Redis    string        `placeholder:"URL" help:"A Redis for Sluice to keep its limits in."`
	Ledger   string        `placeholder:"URL" help:"A scratch PostgreSQL database for its records."`
	Format   string        `default:"table" enum:"table,json" help:"Form of the results: ${enum}."`
	Profile  string        `placeholder:"FILE" help:"Save a CPU profile of Sluice in the one scenario that --only names."`
}

func (c *benchCommand) options() bench.Options {
	o := bench.Options{Scenarios: c.Only, Rounds: c.Rounds, Duration: c.Duration, Profile: c.Profile, Replicas: c.Replicas, Redis: c.Redis, Ledger: c.Ledger}
	if c.Proxy != "sluice" {
		o.Nginx = cmp.Or(c.Nginx, "nginx")
	}
	if c.Proxy != "nginx" {
		o.Sluice = cmp.Or(c.Sluice, "sluice")
	}
	return o
}

func (c *benchCommand) Validate() error { return c.options().Validate() }

// Run prints the results. A missed target is a result, and not a failure.
func (c *benchCommand) Run(ctx context.Context, con console) error {
	o := c.options()
	o.Log = con.log
	report, err := bench.Run(ctx, o)
	if err != nil {
		return err
	}
	if c.Format == "json" {
		return report.WriteJSON(con.out)
	}
	return report.WriteTable(con.out)
}
