// Package virtual replays a workload in virtual time: the gateway's own router
// and prefix index, or a baseline rule, in front of simulated engines.
//
// There is no network, queue or admission, so it judges the choice of replica
// and nothing else. A run is deterministic.
package virtual

import (
	"container/heap"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/loadtest/internal/sim"
	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
	"github.com/sluice-gateway/sluice/router"
)

// Setup is the conditions of a run.
type Setup struct {
	Speeds     []float64 // one for each replica; 1 is the default simulated engine
	KVTokens   int       // of each replica; 0 is the engine's default
	Sequences  int       // that each replica runs at once; 0 is the engine's default
	Rate       float64   // multiplies the rate of arrivals
	Unstreamed float64   // the share of conversations that are not streamed
}

// Run is what came of a run.
type Run struct {
	Observations []result.Observation
	Served       []int // requests by replica
}

var epoch = time.Unix(0, 0)

type replica struct {
	engine   *sim.Engine
	speed    float64
	stepping bool
	stepEnd  time.Duration

	index *cache.Index
	load  *router.Replica

	// The baselines' counters owe nothing to the router's.
	inFlight, pending, promptTokens int
}

// call is a request in flight.
type call struct {
	turn
	replica          *replica
	lease            *router.Lease
	tokens, uncached int // estimated
	observation      result.Observation
}

type simulation struct {
	traffic *Traffic
	setup   Setup
	rule    Rule

	now    time.Duration
	due    agenda
	calls  []call
	choice choice
	run    Run
}

// Run replays the traffic from cold caches under one rule.
func (t *Traffic) Run(ctx context.Context, setup Setup, rule Rule) (Run, error) {
	s := newSimulation(t, setup, rule)
	for events := 0; s.advance(); events++ {
		if events%4096 == 0 && ctx.Err() != nil {
			return Run{}, ctx.Err()
		}
	}
	return s.run, nil
}

func newSimulation(t *Traffic, setup Setup, rule Rule) *simulation {
	s := &simulation{traffic: t, setup: setup, rule: rule, run: Run{Served: make([]int, len(setup.Speeds))}}
	s.choice.random = rand.New(rand.NewPCG(t.seed, 0))
	cfg := sim.Config{KVTokens: setup.KVTokens, MaxSequences: setup.Sequences, BlockSize: t.blockSize}.WithDefaults()
	for i, speed := range setup.Speeds {
		r := &replica{
			engine: sim.New(cfg), speed: speed, index: cache.NewIndex(cfg.KVTokens),
			load: router.NewReplica(fmt.Sprint("replica-", i), func(string) {}),
		}
		r.load.Probed(router.ProbeAlive)
		s.choice.replicas = append(s.choice.replicas, r)
		s.choice.candidates = append(s.choice.candidates, router.Candidate{Replica: r.load})
	}
	for i, c := range t.plan.Faster(setup.Rate) {
		heap.Push(&s.due, turn{at: c.Start, conversation: i})
	}
	return s
}

// advance goes to the next event, and reports whether there was one.
func (s *simulation) advance() bool {
	var next *replica
	for _, r := range s.choice.replicas {
		if r.stepping && (next == nil || r.stepEnd < next.stepEnd) {
			next = r
		}
	}
	switch {
	case len(s.due) > 0 && (next == nil || s.due[0].at < next.stepEnd):
		s.now = s.due[0].at
		s.dispatch(heap.Pop(&s.due).(turn))
	case next != nil:
		s.now = next.stepEnd
		s.finishStep(next)
	default:
		return false
	}
	return true
}

// dispatch does what the gateway's dispatcher does.
func (s *simulation) dispatch(t turn) {
	request := &s.traffic.requests[t.conversation][t.index]
	prompt, c := &request.fingerprint, &s.choice
	c.now, c.serial, c.tokens, c.key = epoch.Add(s.now), len(s.calls), prompt.Tokens(), request.key
	for i, r := range c.replicas {
		c.candidates[i].Cached = r.index.Match(prompt.Blocks)
	}
	chosen := s.rule.pick(c)
	r, cached := c.replicas[chosen], c.candidates[chosen].Cached

	observation := result.Observation{Sent: s.now, Streamed: workload.Streamed(t.conversation, s.setup.Unstreamed), CacheReported: true}
	job := request.engine
	job.ID = len(s.calls)
	if _, err := r.engine.Submit(job); err != nil {
		observation.End, observation.Problem = result.Failed, "longer than a replica's KV memory"
		s.run.Observations = append(s.run.Observations, observation)
		return
	}
	s.calls = append(s.calls, call{
		turn: t, replica: r, tokens: c.tokens, uncached: c.tokens - cached, observation: observation,
		lease: r.load.Lease(c.now, c.tokens, cached, observation.Streamed),
	})
	r.index.Add(prompt.Blocks)
	r.inFlight++
	r.pending += c.tokens - cached
	r.promptTokens += c.tokens
	s.run.Served[chosen]++
	if !r.stepping {
		s.startStep(r)
	}
}

func (s *simulation) startStep(r *replica) {
	if r.stepping = !r.engine.Idle(); r.stepping {
		r.stepEnd = s.now + time.Duration(float64(r.engine.StartStep())/r.speed)
	}
}

func (s *simulation) finishStep(r *replica) {
	for _, sequence := range r.engine.FinishStep() {
		if sequence.Generated() == 1 {
			s.firstToken(&s.calls[sequence.ID])
		}
		if sequence.Done() {
			s.answered(&s.calls[sequence.ID], sequence)
		}
	}
	s.startStep(r)
}

func (s *simulation) firstToken(c *call) {
	c.replica.pending -= c.uncached // baselines are told even of a call that is not streamed
	if c.observation.Streamed {
		c.observation.TTFT = s.now - c.at
		c.lease.FirstToken(epoch.Add(s.now))
	}
}

func (s *simulation) answered(c *call, sequence *sim.Sequence) {
	c.lease.Answered(epoch.Add(s.now), sequence.OutputTokens)
	c.lease.Release(epoch.Add(s.now), true)
	c.replica.inFlight--
	c.replica.promptTokens -= c.tokens

	o := c.observation
	o.Total = s.now - c.at
	o.PromptTokens, o.CachedTokens, o.OutputTokens = sequence.PromptTokens, sequence.Cached(), sequence.OutputTokens
	s.run.Observations = append(s.run.Observations, o)

	if turns := s.traffic.plan[c.conversation].Turns; c.index+1 < len(turns) {
		heap.Push(&s.due, turn{at: s.now + turns[c.index+1].Think, conversation: c.conversation, index: c.index + 1})
	}
}
