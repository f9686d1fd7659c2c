package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/soak"
)

type soakCommand struct {
	Sluice   string        `default:"sluice" placeholder:"PATH" help:"The sluice program (default: beside this one, else on PATH)."`
	Duration time.Duration `default:"20m" help:"How long to send traffic, in each part."`
	Only     soak.Part     `default:"" enum:",faults,hostile" placeholder:"PART" help:"Run one part: faults or hostile."`
	Rate     float64       `default:"30" help:"Requests a second."`
	Seed     uint64        `default:"1" help:"Seed of the requests."`
	Format   string        `default:"table" enum:"table,json" help:"Form of the results: ${enum}."`
}

func (c *soakCommand) Validate() error {
	const mostRequests = 10_000_000 // each is remembered to the end
	if c.Duration < time.Second || !isFactor(c.Rate) || c.Duration.Seconds()*c.Rate > mostRequests {
		return errors.New("--duration must be at least 1s and --rate positive, and together they may make 10 million requests at most")
	}
	return nil
}

// Run prints the checks, and fails if any of them did.
func (c *soakCommand) Run(ctx context.Context, con console) error {
	o := soak.Options{Sluice: c.Sluice, Duration: c.Duration, Rate: c.Rate, Seed: c.Seed, Only: c.Only, MemoryCap: 1536 << 20, HugeBytes: 30 << 20}
	var finish func()
	o.Progress, finish = con.progress(o.Requests())
	report, err := soak.Run(ctx, o)
	finish()
	if err != nil {
		return err
	}
	if err := con.print(c.Format, report); err != nil {
		return err
	}
	if failed := report.Failed(); len(failed) > 0 {
		return fmt.Errorf("the soak failed: %s", strings.Join(failed, "; "))
	}
	return nil
}
