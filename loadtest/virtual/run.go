// Package virtual replays a workload in virtual time, through the gateway's own
// dispatcher, to simulated engines. A baseline rule can stand in for the router's
// choice of replica, and all else stays the same.
//
// As in the gateway, requests are queued and refused only if classes are configured.
// There is no network, standardising or quota, and the prefix index is not
// corrected from the engines' cached tokens. A run is deterministic.
package virtual

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/loadtest/internal/sim"
	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
	"github.com/sluice-gateway/sluice/router"
)

// monitorEvery is the least time that the gateway leaves between two readings of an engine's metrics.
const monitorEvery = 200 * time.Millisecond

// Setup is the conditions of a run.
type Setup struct {
	Speeds     []float64 // one for each replica; 1 is the default simulated engine
	KVTokens   int       // each replica's KV memory; 0 is the engine's default
	Sequences  int       // how many each replica runs at once; 0 is the engine's default
	Rate       float64   // multiplies the rate of arrivals
	Unstreamed float64   // the share of conversations that are not streamed
	// Classes turns admission on. Each conversation gets one of these built-in classes at random.
	Classes []string
}

// configuration returns what an operator would write for the setup.
func (s Setup) configuration() (*config.Config, error) {
	var text strings.Builder
	fmt.Fprintf(&text, "models:\n  %s:\n    backends:\n", model)
	for i := range s.Speeds {
		fmt.Fprintf(&text, "      - {url: 'http://replica-%d:8000', engine: vllm}\n", i)
	}
	text.WriteString("classes:\n")
	for _, class := range slices.Compact(slices.Sorted(slices.Values(s.Classes))) {
		fmt.Fprintf(&text, "  %q: {}\n", class)
	}
	return config.Parse("virtual replay", []byte(text.String()), config.Overrides{})
}

// Run is what came of a run.
type Run struct {
	Observations []result.Observation
	Served       []int // requests by replica
}

// Run replays the traffic from cold caches under one rule.
func (t *Traffic) Run(ctx context.Context, setup Setup, rule Rule) (Run, error) {
	s, err := newSimulation(t, setup, rule)
	if err != nil {
		return Run{}, err
	}
	s.scheduleConversation(0)
	for events := 0; s.agenda.advance(); events++ {
		if events%4096 == 0 && ctx.Err() != nil {
			return Run{}, ctx.Err()
		}
	}
	return s.run, nil
}

// simulation plays the clients, and the gateway's relay between them and the dispatcher.
type simulation struct {
	traffic *Traffic
	setup   Setup
	plan    workload.Workload // the traffic's plan at the setup's rate

	agenda     agenda
	dispatcher *dispatch.Dispatcher
	model      *dispatch.Model
	replicas   []*replica // by their number in the dispatcher
	baseline   baseline

	classes     []*config.Class
	classRandom *rand.Rand

	monitorTimer *timer
	nextUpkeep   time.Time

	calls []*call // by the id of their sequence in an engine
	open  int     // how many calls are queued or running
	run   Run
}

// call is one turn of a conversation, from when it is sent until it ends.
type call struct {
	conversation, turn int
	request            dispatch.Request
	assignment         dispatch.Assignment
	observation        result.Observation
}

func newSimulation(t *Traffic, setup Setup, rule Rule) (*simulation, error) {
	cfg, err := setup.configuration()
	if err != nil {
		return nil, err
	}
	s := &simulation{
		traffic: t, setup: setup, plan: t.plan.Faster(setup.Rate),
		classRandom: rand.New(rand.NewPCG(t.seed, 1)), run: Run{Served: make([]int, len(setup.Speeds))},
	}
	s.monitorTimer = s.agenda.newTimer(s.monitor)
	for _, name := range setup.Classes {
		s.classes = append(s.classes, cfg.Classes[name])
	}
	if len(s.classes) == 0 {
		s.classes = append(s.classes, cfg.Classes[config.UsualClass])
	}
	engines := sim.Config{KVTokens: setup.KVTokens, MaxSequences: setup.Sequences, BlockSize: t.blockSize}.WithDefaults()
	for _, speed := range setup.Speeds {
		s.replicas = append(s.replicas, newReplica(&s.agenda, engines, speed, s.token))
	}

	options := dispatch.Options{Clock: &s.agenda, Log: slog.Default(), Audit: func(audit.Entry) {}}
	if rule.pick != nil {
		s.baseline = newBaseline(rule, s.replicas, t.seed)
		options.Pick = s.baseline.pick
	}
	s.dispatcher = dispatch.New(options)
	topology := s.dispatcher.Configure(cfg)
	s.model = topology.Models[model]
	for _, added := range topology.Replicas {
		r := s.replicas[added.Number]
		r.inDispatcher = added
		added.ReportHealth(dispatch.Health{Result: router.ProbeAlive})
		r.scrapeIfDue()
	}
	return s, nil
}

// monitor does the gateway's periodic work. It rests while no call is open, so
// that a run ends, and so that a quiet trace is not slow to replay.
func (s *simulation) monitor() {
	for _, r := range s.replicas {
		r.scrapeIfDue()
	}
	if now := s.agenda.Now(); !now.Before(s.nextUpkeep) {
		s.nextUpkeep = now.Add(dispatch.UpkeepEvery)
		s.dispatcher.Upkeep()
	}
	if s.open > 0 {
		s.monitorTimer.Reset(monitorEvery)
	}
}

// scheduleConversation starts a conversation at its time, and only then schedules
// the next, which keeps the agenda short.
func (s *simulation) scheduleConversation(i int) {
	if i == len(s.plan) {
		return
	}
	s.agenda.AfterFunc(s.plan[i].Start-s.agenda.elapsed, func() {
		s.scheduleConversation(i + 1)
		s.send(i, 0, s.classes[s.classRandom.IntN(len(s.classes))])
	})
}

// send gives the dispatcher a turn of a conversation. Each class is sent by a team of its own.
func (s *simulation) send(conversation, turn int, class *config.Class) {
	prepared, streamed := &s.traffic.requests[conversation][turn], workload.Streamed(conversation, s.setup.Unstreamed)
	c := &call{
		conversation: conversation, turn: turn,
		observation: result.Observation{Sent: s.agenda.elapsed, Class: class.Name, Streamed: streamed, CacheReported: true},
		request: dispatch.Request{
			Team: class.Name, Weight: 1, Class: class, Arrival: s.agenda.Now(), Size: prepared.bodyBytes,
			Asked: s.model, Form: dispatch.Form{Model: s.model}, Streamed: streamed, Ongoing: turn > 0,
			Prompt: &prepared.fingerprint, MaxTokens: prepared.engine.OutputTokens,
		},
	}
	s.open++
	if !s.monitorTimer.isSet() {
		s.monitor()
	}
	s.dispatcher.Submit(&c.request, func(assignment dispatch.Assignment, err error) {
		if _, overloaded := errors.AsType[*dispatch.OverloadError](err); overloaded {
			s.end(c, result.Refused, "503 overloaded")
		} else if err != nil {
			s.end(c, result.Failed, err.Error())
		} else {
			c.assignment = assignment
			s.forward(c, prepared.engine)
		}
	})
}

// forward sends a call to the replica that it was assigned.
func (s *simulation) forward(c *call, job sim.Request) {
	a := &c.assignment
	r := s.replicas[a.Replica.Number]
	job.ID = len(s.calls)
	if r.submit(job) != nil {
		a.Retract(c.request.Prompt)
		s.end(c, result.Failed, "longer than a replica's KV memory")
		a.Release(dispatch.Result{})
		return
	}
	s.calls = append(s.calls, c)
	s.baseline.sent++
	s.run.Served[a.Replica.Number]++
	r.inFlight++
	r.pending += a.Tokens - a.Cached
	r.promptTokens += a.Tokens
}

// token takes in a token that an engine has generated. The dispatcher hears of it only if the call is streamed.
func (s *simulation) token(sequence *sim.Sequence) {
	c := s.calls[sequence.ID]
	a := &c.assignment
	if c.observation.Streamed {
		a.CountToken()
	}
	if sequence.Generated() == 1 {
		s.replicas[a.Replica.Number].pending -= a.Tokens - a.Cached // the baselines are told even if the call is not streamed
		if c.observation.Streamed {
			c.observation.TTFT = s.agenda.elapsed - c.observation.Sent
			a.FirstToken()
		}
	}
	if sequence.Done() {
		s.answered(c, sequence)
	}
}

func (s *simulation) answered(c *call, sequence *sim.Sequence) {
	a, o := &c.assignment, &c.observation
	r := s.replicas[a.Replica.Number]
	r.inFlight--
	r.promptTokens -= a.Tokens
	s.calls[sequence.ID] = nil

	o.PromptTokens, o.CachedTokens, o.OutputTokens = sequence.PromptTokens, sequence.Cached(), sequence.OutputTokens
	s.end(c, result.Answered, "")
	a.Release(dispatch.Result{Answered: true, API: wire.Chat, Uncached: o.PromptTokens - o.CachedTokens, Output: o.OutputTokens})

	if turns := s.plan[c.conversation].Turns; c.turn+1 < len(turns) {
		s.agenda.AfterFunc(turns[c.turn+1].Think, func() { s.send(c.conversation, c.turn+1, c.request.Class) })
	}
}

func (s *simulation) end(c *call, how result.End, problem string) {
	o := c.observation
	o.End, o.Problem, o.Total = how, problem, s.agenda.elapsed-o.Sent
	s.run.Observations = append(s.run.Observations, o)
	s.open--
}
