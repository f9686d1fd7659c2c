package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/replay"
	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/virtual"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

const (
	defaultReplicas  = 8
	defaultSeeds     = 3
	defaultBlockSize = 128
	// Beyond this factor either way, times no longer fit in a Duration.
	greatestFactor = 1e4
)

type replayCommand struct {
	Workload string `arg:"" help:"A Mooncake or Azure trace file, or one of: hot, messy, tidy."`

	Seed       uint64  `default:"1" help:"Seed of texts and arrivals. Different seeds share no prefix."`
	Rate       float64 `default:"1" help:"Multiplies the rate of arrivals."`
	Limit      int     `placeholder:"N" help:"Rows of a trace, requests of hot, or conversations of agents (default: all, 4000, 400)."`
	Tools      string  `placeholder:"FILE" help:"Toolsets for messy and tidy, a JSON object on each line (default: generated)."`
	Unstreamed float64 `placeholder:"SHARE" help:"Share of conversations that are not streamed, from 0 to 1."`
	Format     string  `default:"table" enum:"table,json" help:"Form of the results: ${enum}."`

	SLOTTFT     time.Duration `group:"Judging" name:"slo-ttft" default:"5s" help:"Objective for the time to the first token."`
	SLOTBT      time.Duration `group:"Judging" name:"slo-tbt" default:"64ms" help:"Objective for the mean time between tokens."`
	PriceInput  float64       `group:"Judging" placeholder:"USD" help:"Price of a million uncached prompt tokens."`
	PriceCached *float64      `group:"Judging" placeholder:"USD" help:"Price of a million cached ones (default: the same)."`
	PriceOutput float64       `group:"Judging" placeholder:"USD" help:"Price of a million output tokens."`

	URL       []string      `group:"Real time" placeholder:"URL" help:"Base URL of an OpenAI-compatible server. Several take requests in turn."`
	Model     string        `group:"Real time" default:"sim" help:"Model to ask for."`
	Key       string        `group:"Real time" placeholder:"KEY" env:"SLUICE_LOAD_KEY" help:"API key."`
	Header    []string      `group:"Real time" short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header to add. May be repeated."`
	IgnoreEOS bool          `group:"Real time" name:"ignore-eos" help:"Make a real engine give answers of the planned length."`
	Speed     float64       `group:"Real time" default:"1" help:"The --speed of simulated engines: run as much faster, and report times as at speed 1."`
	Timeout   time.Duration `group:"Real time" default:"5m" help:"Longest wait for one answer."`

	Virtual       bool      `group:"Virtual time" help:"Run Sluice's router and six baselines on simulated engines, with no server."`
	Seeds         int       `group:"Virtual time" placeholder:"N" help:"Seeds to run, from --seed up (default: 3)."`
	Replicas      int       `group:"Virtual time" placeholder:"N" xor:"pool" help:"Equal replicas (default: 8)."`
	ReplicaSpeeds []float64 `group:"Virtual time" placeholder:"SPEED" xor:"pool" help:"A speed for each replica, such as 1,1,0.5."`
	KVTokens      int       `group:"Virtual time" placeholder:"N" help:"KV memory of each replica (default: 1000000)."`
	BlockSize     int       `group:"Virtual time" placeholder:"N" help:"Tokens in a cache block (default: 128). The engine's own 16 runs several times slower."`
	Classes       []string  `group:"Virtual time" placeholder:"CLASS" enum:"interactive,standard,batch" help:"Turn admission on, and give each conversation one of these classes at random: ${enum}."`
	FindLoad      float64   `group:"Virtual time" placeholder:"SHARE" help:"First find the rate at which the best baseline keeps this share in SLO, such as 0.9."`
}

func isFactor(x float64) bool { return x >= 1/greatestFactor && x <= greatestFactor }
func isShare(x float64) bool  { return x >= 0 && x <= 1 }
func isPrice(x float64) bool  { return x >= 0 && !math.IsInf(x, 1) }

func (c *replayCommand) Validate() error {
	price := c.terms().Price
	switch {
	case c.Workload == "":
		return nil // the parser says that it is missing
	case c.Virtual == (len(c.URL) > 0):
		return errors.New("give either --url, to load a server, or --virtual")
	case !isFactor(c.Rate) || !isFactor(c.Speed) || slices.ContainsFunc(c.ReplicaSpeeds, func(s float64) bool { return !isFactor(s) }):
		return fmt.Errorf("--rate, --speed and --replica-speeds must be from %g to %g", 1/greatestFactor, float64(greatestFactor))
	case !isShare(c.Unstreamed) || !isShare(c.FindLoad):
		return errors.New("--unstreamed and --find-load are shares, from 0 to 1")
	case min(c.SLOTTFT, c.SLOTBT, c.Timeout) <= 0:
		return errors.New("--slo-ttft, --slo-tbt and --timeout must be positive")
	case min(c.Limit, c.Seeds, c.Replicas, c.KVTokens, c.BlockSize) < 0 || !isPrice(min(price.Input, price.CachedInput, price.Output)) ||
		!isPrice(price.Input+price.CachedInput+price.Output):
		return errors.New("counts and prices cannot be negative")
	case c.Tools != "" && c.Workload != "messy" && c.Workload != "tidy":
		return errors.New("--tools is only for the workloads messy and tidy")
	case c.Virtual && (c.Speed != 1 || c.IgnoreEOS || len(c.Header) > 0):
		return errors.New("--speed, --header and --ignore-eos need --url")
	case !c.Virtual && (max(c.Seeds, c.Replicas, c.KVTokens, c.BlockSize, len(c.ReplicaSpeeds), len(c.Classes)) > 0 || c.FindLoad > 0):
		return errors.New("--seeds, --replicas, --replica-speeds, --kv-tokens, --block-size, --classes and --find-load need --virtual")
	}
	for _, url := range c.URL {
		if _, err := replay.Endpoint(url); err != nil {
			return fmt.Errorf("--url: %w", err)
		}
	}
	_, err := c.header()
	return err
}

func (c *replayCommand) header() (http.Header, error) {
	header := http.Header{}
	for _, line := range c.Header {
		name, value, found := strings.Cut(line, ":")
		if !found || name == "" || strings.ContainsAny(name, " \t") || strings.ContainsAny(line, "\r\n") {
			return nil, errors.New("--header must be like 'x-sluice-class: batch'")
		}
		header.Add(name, strings.TrimSpace(value))
	}
	return header, nil
}

func (c *replayCommand) terms() result.Terms {
	return result.Terms{
		SLO:   result.SLO{TTFT: c.SLOTTFT, TBT: c.SLOTBT},
		Price: result.Price{Input: c.PriceInput, CachedInput: *cmp.Or(c.PriceCached, &c.PriceInput), Output: c.PriceOutput},
	}
}

// generator returns what makes the workload for a seed.
func (c *replayCommand) generator() (func(seed uint64) workload.Workload, error) {
	switch c.Workload {
	case "hot":
		hot := workload.Hot
		hot.Requests = cmp.Or(c.Limit, hot.Requests)
		return hot.Workload, nil
	case "messy", "tidy":
		agents, err := newAgents(cmp.Or(c.Limit, workload.DefaultConversations), c.Tools)
		agents.Tidy = c.Workload == "tidy"
		return agents.Workload, err
	}
	trace, err := workload.ReadTrace(c.Workload, c.Limit)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%q is neither a file nor one of: hot, messy, tidy", c.Workload)
	}
	return trace.Workload, err
}

func newAgents(conversations int, toolsFile string) (agents workload.Agents, err error) {
	agents.Conversations = conversations
	if toolsFile != "" {
		agents.Toolsets, err = workload.ReadToolsets(toolsFile)
	}
	return agents, err
}

func seedsFrom(first uint64, n int) []uint64 {
	seeds := make([]uint64, n)
	for i := range seeds {
		seeds[i] = first + uint64(i)
	}
	return seeds
}

// Run prints the results. A missed objective is a result, and not a failure.
func (c *replayCommand) Run(ctx context.Context, con console) error {
	generate, err := c.generator()
	if err != nil {
		return err
	}
	if c.Virtual {
		return c.runVirtual(ctx, con, generate)
	}
	return c.runReal(ctx, con, generate(c.Seed).Faster(c.Rate))
}

func (c *replayCommand) runReal(ctx context.Context, con console, w workload.Workload) error {
	header, err := c.header()
	if err != nil {
		return err
	}
	advance, finish := con.progress(w.Requests())
	observations, runErr := replay.Run(ctx, replay.Options{Speed: c.Speed, Timeout: c.Timeout, Progress: advance}, replay.Source{
		Workload: w, URLs: c.URL, Model: c.Model, Key: c.Key, Header: header, Unstreamed: c.Unstreamed, IgnoreEOS: c.IgnoreEOS,
	})
	finish()
	if observations == nil {
		return runErr
	}
	rows := []result.Summary{result.Summarize(c.Model, observations[0], c.terms())}
	if c.Format == "json" {
		if rows[0].FellBehind {
			con.log.Warn(rows[0].Notes()[0])
		}
		err = result.WriteJSON(con.out, map[string]any{"data": rows, "planned_requests": w.Requests()})
	} else {
		err = result.WriteTable(con.out, rows)
	}
	switch {
	case runErr != nil:
		return fmt.Errorf("interrupted after %d of %d requests", rows[0].Requests, w.Requests())
	case rows[0].Answered == 0:
		return errors.New("no request was answered")
	case rows[0].Requests < w.Requests():
		con.log.Warn("turns after a refusal or a failure were not sent", "turns", w.Requests()-rows[0].Requests)
	}
	return err
}

func (c *replayCommand) runVirtual(ctx context.Context, con console, generate func(uint64) workload.Workload) error {
	e := virtual.Experiment{
		Setup: virtual.Setup{Speeds: c.ReplicaSpeeds, KVTokens: c.KVTokens, Rate: c.Rate, Unstreamed: c.Unstreamed, Classes: c.Classes},
		Terms: c.terms(),
	}
	if len(e.Setup.Speeds) == 0 {
		e.Setup.Speeds = slices.Repeat([]float64{1}, cmp.Or(c.Replicas, defaultReplicas))
	}
	err := e.Prepare(ctx, generate, seedsFrom(c.Seed, cmp.Or(c.Seeds, defaultSeeds)), cmp.Or(c.BlockSize, defaultBlockSize))
	if err == nil && c.FindLoad > 0 {
		con.log.Info("searching for the load", "in_slo", c.FindLoad)
		err = e.FindRate(ctx, c.FindLoad)
	}
	if err != nil {
		return err
	}
	report, err := e.Compare(ctx)
	if err != nil {
		return err
	}
	return con.print(c.Format, report)
}
