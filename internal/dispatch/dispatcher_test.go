package dispatch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/router"
)

const oneSlot = `models: {big: {backends: [{url: "http://a", engine: vllm, max_concurrency: 1}], trim: {max_tokens: 1}}}`

// manualClock moves only when it is told to. It has the one timer that a Dispatcher needs.
type manualClock struct {
	now, due time.Time // due is zero while the timer is not set
	call     func()
	broken   bool // setting the timer panics
}

func newManualClock() *manualClock {
	return &manualClock{now: time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)}
}

func (c *manualClock) Now() time.Time { return c.now }

func (c *manualClock) AfterFunc(d time.Duration, f func()) clock.Timer {
	c.Reset(d)
	c.call = f
	return c
}

func (c *manualClock) Reset(d time.Duration) bool {
	if c.broken {
		panic("on purpose")
	}
	wasSet := c.Stop()
	c.due = c.now.Add(d)
	return wasSet
}

func (c *manualClock) Stop() bool {
	wasSet := !c.due.IsZero()
	c.due = time.Time{}
	return wasSet
}

func (c *manualClock) advance(by time.Duration) {
	end := c.now.Add(by)
	for !c.due.IsZero() && !c.due.After(end) {
		c.now, c.due = c.due, time.Time{}
		c.call()
	}
	c.now = end
}

// submitted is a request that was given to Submit.
type submitted struct {
	answer
	answers int
}

func (g *gateway) submit(r *Request) *submitted {
	s := new(submitted)
	g.Submit(r, func(a Assignment, err error) { s.answer, s.answers = answer{a, err}, s.answers+1 })
	return s
}

func (g *gateway) mustAdmit(t *testing.T, class string) *Assignment {
	t.Helper()
	a, err := g.Admit(t.Context(), g.request(class), nil)
	if err != nil {
		t.Fatal(err)
	}
	return &a
}

func mustPanic(t *testing.T, work func()) {
	t.Helper()
	defer func() {
		if recover() == nil {
			t.Error("nothing panicked, so the test proves nothing")
		}
	}()
	work()
}

func TestAPanicInAdmissionLeavesNeitherTheLockNorTheRequest(t *testing.T) {
	c := newManualClock()
	g := newGateway(t, parse(t, oneSlot), Options{Clock: c})
	only := g.mustAdmit(t, "standard")
	c.broken = true
	mustPanic(t, func() { g.mustAdmit(t, "standard") }) // it queues, and sets the timer
	if !g.mu.TryLock() {
		t.Fatal("the dispatcher is still locked")
	}
	g.mu.Unlock()
	only.Release(Result{})
	g.checkIdle(t)
}

type waiterFunc func()

func (f waiterFunc) Wake(time.Time) error {
	f()
	return nil
}

func TestAPanicInAWaiterGivesBackTheReplicaThatItHasJustGot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGateway(t, parse(t, oneSlot), Options{})
		only := g.mustAdmit(t, "batch")
		mustPanic(t, func() {
			_, _ = g.Admit(t.Context(), g.request("batch"), waiterFunc(func() {
				only.Release(Result{})
				panic("on purpose")
			}))
		})
		g.checkIdle(t)
	})
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGateway(t, parse(t, oneSlot), Options{})
		only, left := g.mustAdmit(t, "batch"), errors.New("the client left")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, left)
		defer cancel()
		if _, err := g.Admit(ctx, g.request("batch"), nil); !errors.Is(err, left) {
			t.Errorf("the wait ended with %v", err)
		}
		only.Release(Result{})
		g.checkIdle(t)
	})
}

func TestASubmittedRequestIsAnsweredWhenASlotComesFree(t *testing.T) {
	c := newManualClock()
	g := newGateway(t, parse(t, oneSlot), Options{Clock: c})
	first, second := g.submit(g.request("batch")), g.submit(g.request("batch"))
	c.advance(time.Second)
	if first.answers != 1 || second.answers != 0 {
		t.Fatalf("they had %d and %d answers, with one slot", first.answers, second.answers)
	}
	first.assignment.Release(Result{})
	if second.answers != 1 || second.err != nil || !second.assignment.Start.Equal(c.now) {
		t.Fatalf("the second had %d answers: %v at %v", second.answers, second.err, second.assignment.Start)
	}
	second.assignment.Release(Result{})
	if c.advance(time.Second); c.Stop() {
		t.Error("the timer goes on while nothing waits")
	}
}

func TestEachRequestWaitsForTheMaxWaitThatItCameWith(t *testing.T) {
	c := newManualClock()
	g := newGateway(t, parse(t, oneSlot+"\nclasses: {batch: {max_wait: 3s}}"), Options{Clock: c})
	g.mustAdmit(t, "batch")
	patient := g.submit(g.request("batch"))
	g.topology = g.Configure(parse(t, oneSlot+"\nclasses: {batch: {max_wait: 1s}}"))
	hasty := g.submit(g.request("batch"))
	for _, next := range []struct {
		*submitted
		after time.Duration
		limit string
	}{{hasty, time.Second, "1s"}, {patient, 2 * time.Second, "3s"}} {
		if c.advance(next.after - tickEvery); next.answers != 0 {
			t.Fatalf("the one that may wait %s was answered early: %v", next.limit, next.err)
		}
		c.advance(tickEvery)
		if overload, ok := errors.AsType[*OverloadError](next.err); !ok || !strings.HasSuffix(overload.Why, "within "+next.limit) {
			t.Fatalf("the one that may wait %s got %v", next.limit, next.err)
		}
	}
}

func TestCallbacksMayCallTheDispatcher(t *testing.T) {
	c := newManualClock()
	var g *gateway
	var levels []string
	g = newGateway(t, parse(t, oneSlot), Options{Clock: c, Audit: func(audit.Entry) {
		levels = append(levels, g.Describe(g.topology.Models["big"]).Level)
	}})
	only := g.mustAdmit(t, "standard")
	var served []int
	for i := range 3 {
		g.Submit(g.request("standard"), func(a Assignment, _ error) {
			a.Release(Result{})
			served = append(served, i)
		})
	}
	c.advance(only.demand.Class.SLO.TTFT / 2)
	only.Release(Result{})
	if !slices.Equal(levels, []string{"trim"}) || !slices.Equal(served, []int{0, 1, 2}) {
		t.Errorf("the levels were %v, and the turns %v", levels, served)
	}
	g.checkIdle(t)
}

func TestAReloadKeepsRunningReplicasAndSendsBackStrandedRequests(t *testing.T) {
	g := newGateway(t, parse(t, oneSlot), Options{Clock: newManualClock()})
	before := g.topology
	g.mustAdmit(t, "batch")
	waiting := g.submit(g.request("batch"))
	next := g.Configure(parse(t, `models: {other: {backends: [{url: "http://a", engine: vllm}, {url: "http://b", engine: vllm}]}}`))
	if next.Replicas[0] != before.Replicas[0] || !slices.Equal(next.Added, next.Replicas[1:]) || len(next.Removed) != 0 {
		t.Errorf("of %d replicas, %d were added and %d removed", len(next.Replicas), len(next.Added), len(next.Removed))
	}
	if left := before.Models["big"].Endpoints(); !errors.Is(waiting.err, ErrReconsider) || len(left) != 0 {
		t.Errorf("the model that is gone has %d endpoints, and its request got %v", len(left), waiting.err)
	}
	if last := g.Configure(parse(t, oneSlot)); !slices.Equal(last.Removed, next.Added) {
		t.Errorf("%d replicas were removed", len(last.Removed))
	}
}

func TestAnOpenBreakerGoesByTheGivenClock(t *testing.T) {
	c := newManualClock()
	g := newGateway(t, parse(t, oneSlot), Options{Clock: c})
	replica := g.topology.Replicas[0]
	replica.load.Trip(c.now)
	replica.ReportHealth(Health{Result: router.ProbeAlive})
	if refused := g.submit(g.request("batch")); !errors.Is(refused.err, ErrNoReplica) {
		t.Errorf("with the breaker open, a request got %v", refused.err)
	}
	c.advance(time.Minute)
	g.mustAdmit(t, "batch")
}

func TestARequestThatNeedNotWaitAllocatesOnlyItsCountsInTheGateAndTheRouter(t *testing.T) {
	g := newGateway(t, parse(t, oneSlot), Options{})
	r := g.request("standard")
	allocations := testing.AllocsPerRun(100, func() {
		a, _ := g.Admit(t.Context(), r, nil)
		a.FirstToken()
		a.Release(Result{Answered: true, Output: 1})
	})
	if allocations > 2 {
		t.Errorf("it makes %v allocations", allocations)
	}
}
