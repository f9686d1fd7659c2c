// Package soak runs the real sluice program for a long time, and then checks that
// it leaked nothing and that its records are true. One part has mixed traffic,
// reloads and failing simulated engines. The other has a hostile team.
//
// The records are compared with two sources that are independent of the gateway:
// what each client saw, and the usage that each engine sent.
package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/internal/rig"
)

const (
	replicas = 4
	samples  = 240
	// A reload and a fault come this often, or more often in a run too short for every kind.
	faultEvery = 4 * time.Second
)

// Part is one of the soak's two runs.
type Part string

// The parts.
const (
	Faults  Part = "faults"
	Hostile Part = "hostile"
)

// Options describes a run.
type Options struct {
	Sluice   string        // the program
	Only     Part          // left empty, both run
	Duration time.Duration // of each part
	Rate     float64       // requests a second
	Seed     uint64
	Progress func(ended int) // may be nil

	// These are for the hostile part.
	MemoryCap int // in bytes; 0 for none
	HugeBytes int // of a huge schema; a huge reply has twice as many
}

// Requests returns how many the run sends, besides the hostile team's.
func (o Options) Requests() int {
	if o.Only == "" {
		return 2 * o.requestsInPart()
	}
	return o.requestsInPart()
}

func (o Options) requestsInPart() int { return max(int(o.Duration.Seconds()*o.Rate), 1) }

// evidence is all that a run is judged by.
type evidence struct {
	duration        time.Duration
	calls           []call
	records         []record
	usage           map[string]tokens // as the engines sent it, by request id
	before, after   sample            // taken with no traffic
	samples         []sample
	held            []string // what the gateway had not released at the end
	faults, reloads int
	memoryCap       int
	outcomes        outcomeCounts
}

// Run soaks a gateway. A failed check is in the report, and is not an error.
func Run(ctx context.Context, o Options) (*Report, error) {
	report := new(Report)
	for _, part := range []struct {
		name  Part
		run   func(context.Context, Options) (*evidence, error)
		judge func(*evidence) []verdict
	}{{Faults, runFaults, (*evidence).judgeFaults}, {Hostile, runHostile, (*evidence).judgeHostile}} {
		if o.Only != "" && o.Only != part.name {
			continue
		}
		e, err := part.run(ctx, o)
		if err != nil {
			return nil, err
		}
		report.add(e, part.judge(e))
	}
	return report, nil
}

func runFaults(ctx context.Context, o Options) (*evidence, error) {
	var servers rig.Rig
	defer servers.Close()
	var engines fleet
	urls, err := servers.Engines(ctx, replicas, engine.Config{Speed: 2, KVTokens: 200_000}, engines.add)
	if err != nil {
		return nil, err
	}
	g, err := servers.Sluice(ctx, o.Sluice, configuration(urls, 0))
	if err != nil {
		return nil, err
	}
	e := &evidence{duration: o.Duration}
	if e.before, err = takeSample(ctx, g); err != nil {
		return nil, err
	}

	// Traffic stops at the first failure to reach the admin port.
	running, stop := context.WithCancel(ctx)
	defer stop()
	var sampleErr, reloadErr error
	var background sync.WaitGroup
	background.Go(func() {
		defer stop()
		sampleErr = e.sampleUntil(running, ctx, g)
	})
	background.Go(func() {
		defer stop()
		reloadErr = every(running, min(faultEvery, o.Duration/time.Duration(len(faults)+1)), func() error {
			if err := engines.nextFault(e.faults); err != nil {
				return err
			}
			e.faults++
			e.reloads++
			return g.Reload(ctx, configuration(urls, e.reloads))
		})
	})
	e.calls = play(running, g.URL, o, newRequest)
	stop()
	background.Wait()
	engines.heal()
	if err := errors.Join(ctx.Err(), sampleErr, reloadErr); err != nil {
		return nil, fmt.Errorf("the soak stopped after %d requests: %w", len(e.calls), err)
	}

	if err := e.settle(ctx, g); err != nil {
		return nil, err
	}
	e.usage = engines.usage()
	return e, nil
}

// sampleUntil takes samples until running ends. Only the end of ctx cuts one short.
func (e *evidence) sampleUntil(running, ctx context.Context, g *rig.Gateway) error {
	return every(running, max(e.duration/samples, time.Second/2), func() error {
		s, err := takeSample(ctx, g)
		e.samples = append(e.samples, s)
		return err
	})
}

// every calls step at each interval, until it fails or ctx ends.
func every(ctx context.Context, interval time.Duration, step func() error) error {
	for clock.Sleep(ctx, interval) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// play sends the requests at an even pace, and waits for them to end.
func play(ctx context.Context, url string, o Options, newRequest func(int, *rand.Rand) request) []call {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	defer client.CloseIdleConnections()
	random := rand.New(rand.NewPCG(o.Seed, 0))
	calls := make([]call, o.requestsInPart())
	var open sync.WaitGroup
	defer open.Wait()
	start, gap := time.Now(), o.Duration/time.Duration(len(calls))
	for i := range calls {
		if !clock.Sleep(ctx, time.Until(start.Add(time.Duration(i)*gap))) {
			return calls[:i]
		}
		r := newRequest(i, random)
		open.Go(func() {
			calls[i] = r.send(ctx, client, url)
			if o.Progress != nil {
				o.Progress(1)
			}
		})
	}
	return calls
}

// configuration differs from one reload to the next in a price, a limit, and whether a replica is listed.
func configuration(urls []string, reloads int) string {
	third := fmt.Sprintf(", {url: %q}", urls[2])
	if reloads%3 == 2 {
		third = ""
	}
	return fmt.Sprintf(`
timeouts: {first_token: 2s, idle: 1s, unstreamed: 3s}
limits: {body: 1MiB}
classes: {standard: {max_wait: 5s}, batch: {max_wait: 5s}}
models:
  big:
    backends: [{url: %q, max_concurrency: 4}, {url: %q}%s]
    price: {input: %d, cached_input: 0.1, output: 4}
    standardize: {mode: auto}
    trim: {max_tokens: 8}
    degrade_to: [small]
  small:
    backends: [{url: %q}]
    price: {input: 0.1, cached_input: 0.01, output: 0.4}
teams:
  open: {keys: [key-of-open], classes: [interactive, standard, batch]}
  limited:
    keys: [key-of-limited]
    classes: [interactive, standard, batch]
    limits: {requests_per_minute: 400, tokens_per_minute: 2000000, concurrency: %d}
    budget: {usd: 1000, per: day}
  thrifty:
    keys: [key-of-thrifty]
    classes: [interactive, standard, batch]
    budget: {usd: 1, per: day}
`, urls[0], urls[1], third, 1+reloads%2, urls[3], 3+reloads%2)
}
