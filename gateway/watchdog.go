package gateway

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	watchEvery = time.Second
	// A replica that has work gets a canary after so long with no sign of life,
	// besides the time for its prefill. Clients that give up on it shorten that.
	longSilence, silenceAfterOne, silenceAfterTwo = 5 * time.Second, 2 * time.Second, 500 * time.Millisecond
	// canaryPatience is how long a canary may take, besides the prefill ahead of it.
	canaryPatience = 3 * time.Second
	// prefillMargin allows for a forecast that is far out.
	prefillMargin = 3
	// canaryRest bounds the canaries that any caller can bring about.
	canaryRest = 2 * time.Second
	// scrapeLag is how late an engine's counter may show the work that it did for earlier requests.
	scrapeLag = 3 * time.Second
	// rescueAfter is how long requests go on waiting for a replica that has been found hung.
	rescueAfter = 10 * time.Second
)

// watch is the watchdog's state for one replica. The dispatcher's lock guards all but hungSince.
type watch struct {
	answered, failing canary // the routes of its last answer and of its last error
	inquiry           *inquiry
	restUntil         time.Time

	// What was last seen of its streams' tokens, and of its own count of them.
	streamSteps int
	progress    float64
	counts      bool // that count has been seen to rise, so its standing still means something

	hungSince atomic.Pointer[time.Time] // nil unless it is hung
}

// inquiry is one test of a replica that is under suspicion.
type inquiry struct {
	replica  *replica
	canaries []canary
	patience time.Duration
	began    time.Time
	over     chan struct{}
}

// watchReplicas tests the replicas that pass their health checks but seem not to work, until ctx ends.
func (g *Gateway) watchReplicas(ctx context.Context) {
	for sleep(ctx, watchEvery, g.dispatcher.suspicion) {
		for _, q := range g.dispatcher.dueInquiries() {
			g.workers.Go(func() {
				defer g.dispatcher.endInquiry(q)
				_ = supervise.Try(g.log, "test of a backend", func() { g.inquire(ctx, q) }) // which logs a panic
			})
		}
	}
}

func (d *dispatcher) dueInquiries() (due []*inquiry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); now.Sub(d.watched) >= watchEvery {
		d.watched = now
		for _, r := range d.named {
			d.suspectLocked(r, now)
		}
	}
	due, d.inquiries = d.inquiries, nil
	return due
}

// noticeLifeLocked takes in the signs of life that come with no call to the dispatcher.
func (r *replica) noticeLifeLocked(now time.Time) {
	w, steps := &r.watch, r.gate.StreamSteps(now)
	if steps != w.streamSteps || r.metrics.Progress > w.progress {
		r.load.ShowedLife(now)
	}
	w.counts = r.metrics.Progress > 0 && (w.counts || w.progress > 0 && r.metrics.Progress > w.progress)
	if w.streamSteps, w.progress = steps, r.metrics.Progress; !r.load.Hung() {
		w.hungSince.Store(nil)
	}
}

// suspectLocked calls for an inquiry if the evidence is enough for one.
func (d *dispatcher) suspectLocked(r *replica, now time.Time) {
	r.noticeLifeLocked(now)
	w, evidence := &r.watch, &r.load.Evidence
	if w.inquiry != nil || now.Before(w.restUntil) || len(r.pools) == 0 {
		return
	}
	prefill := prefillMargin * r.load.Forecast(now, 0, 0).FirstToken
	silence := r.load.Silence(now) - prefill
	// A canary would only queue behind the long answers that fill an engine's slots.
	full := r.metrics.Slots > 0 && r.load.InFlight() >= r.metrics.Slots && w.progress == 0
	silent := silence > longSilence && r.load.InFlight() > 0 && !full ||
		silence > silenceAfterOne && evidence.Unanswered > 0 || silence > silenceAfterTwo && evidence.Unanswered > 1
	// Only another replica can show that the silence is not usual for the model, or take the work.
	silent = silent && r.peerLocked(func(m *member) bool { return !m.replica.load.Suspended }) != nil
	failing := max(evidence.Failures, evidence.Strikes) >= mostFailures && w.failing.to != nil && r.load.Sound()
	if !silent && !failing && !r.load.Hung() {
		return
	}
	if canaries := r.canariesLocked(); len(canaries) > 0 {
		w.inquiry = &inquiry{replica: r, canaries: canaries, patience: canaryPatience + prefill, began: now, over: make(chan struct{})}
		r.load.Suspended, d.inquiries = silent, append(d.inquiries, w.inquiry)
		nudge(d.suspicion)
	}
}

// canariesLocked returns what to try on a replica, which passes if any of them does. A
// caller chooses the route that fails, so a route that has worked comes first.
// A provider gets none, since it would bill them.
func (r *replica) canariesLocked() (canaries []canary) {
	w := &r.watch
	add := func(c canary) {
		if c.to != nil && !c.to.isProvider() && !slices.ContainsFunc(canaries, func(o canary) bool { return o.api == c.api && o.to.pool == c.to.pool }) {
			c.streamed = w.failing.streamed
			canaries = append(canaries, c)
		}
	}
	// Members are replaced when the configuration changes, and with them keys and models' names.
	current := func(c canary) canary {
		if c.to != nil {
			c.to = r.memberLocked(c.to.pool)
		}
		return c
	}
	add(current(w.answered))
	known := len(canaries) > 0
	if add(current(w.failing)); !known {
		const mostModels = 4
		for _, p := range r.pools[:min(len(r.pools), mostModels)] {
			add(canary{to: r.memberLocked(p), api: wire.Chat})
			add(canary{to: r.memberLocked(p), api: wire.Embeddings})
		}
	}
	return canaries
}

func (r *replica) memberLocked(p *pool) *member {
	if i := slices.IndexFunc(p.members, func(m *member) bool { return m.replica == r }); i >= 0 {
		return p.members[i]
	}
	return nil
}

func (g *Gateway) inquire(ctx context.Context, q *inquiry) {
	d := &g.dispatcher
	result := sendCanaries(ctx, q.canaries, q.patience)
	if result == canarySilent {
		if peer, canaries := d.controlFor(q); peer != nil && sendCanaries(ctx, canaries, q.patience) == canaryPassed {
			d.showedLife(peer)
		}
	}
	if ctx.Err() == nil && d.judge(q, result) {
		g.log.Warn("backend passes its health checks but generates nothing, and is taken out", "backend", q.replica.name())
	}
}

// controlFor returns another replica to test in the same way, unless one has shown life meanwhile.
func (d *dispatcher) controlFor(q *inquiry) (peer *replica, canaries []canary) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if q.replica.load.Hung() || q.replica.peerAliveLocked(q.began) {
		return nil, nil
	}
	m := q.replica.peerLocked(func(m *member) bool { return !m.replica.load.Suspended && !m.isProvider() })
	if m == nil {
		return nil, nil
	}
	return m.replica, m.replica.canariesLocked()
}

func (d *dispatcher) showedLife(r *replica) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r.load.ShowedLife(time.Now())
	r.load.Evidence.Failures = 0
}

// judge acts on an inquiry's result, and reports whether the replica is newly found hung.
func (d *dispatcher) judge(q *inquiry, result canaryResult) (hung bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, r := time.Now(), q.replica
	r.noticeLifeLocked(now)
	evidence := &r.load.Evidence
	switch {
	case result == canaryFailed || result < canarySilent && evidence.Strikes >= mostFailures:
		r.load.ShowedLife(now) // it is broken, and not hung
		r.load.Trip(now)
	case result != canarySilent:
		r.load.ShowedLife(now)
		evidence.Failures = 0
	case r.load.Hung() || r.load.AliveAt().After(q.began): // nothing is new, or it is only busy
	case r.peerAliveLocked(q.began):
		r.load.MarkHung()
		r.watch.hungSince.Store(&now)
		return true
	default:
		evidence.Failures = 0 // it may only be full, and no other replica would do better
	}
	return false
}

func (d *dispatcher) endInquiry(q *inquiry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, r := time.Now(), q.replica
	r.load.Suspended, r.watch.inquiry, r.watch.restUntil = false, nil, now.Add(canaryRest)
	close(q.over)
	r.noticeLifeLocked(now)
	d.changedLocked(r, now)
}

// abandoned notes that a client has left before its replica sent anything. It returns
// a channel that closes when the replica has been tested for that, or nil if it won't be.
func (d *dispatcher) abandoned(route canary, team string, waited time.Duration) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, r := time.Now(), route.to.replica
	r.load.Evidence.Unanswered++
	if r.load.Hung() {
		r.watch.restUntil = now // this request's long answer may be all that kept the canaries waiting
	}
	if d.suspectLocked(r, now); route.to.isProvider() && min(waited, r.load.Silence(now)) > silenceAfterTwo {
		d.failedForGoodLocked(failedAttempt{route, team, r.load.Evidence.Answers}, now)
	}
	if r.watch.inquiry == nil || !r.load.Suspended && !r.load.Hung() {
		return nil
	}
	return r.watch.inquiry.over
}

// isHung reports whether a replica has been found to generate nothing.
func (r *replica) isHung() bool { return r.watch.hungSince.Load() != nil }

// shouldRescue reports whether a request that has had nothing from its replica is to go to another.
// A long answer that is not streamed may be all that keeps the replica from
// answering canaries, so one is moved only if the engine's own counter stands still.
func (d *dispatcher) shouldRescue(t *ticket, from *replica, now time.Time) bool {
	if since := from.watch.hungSince.Load(); since == nil || now.Sub(*since) < rescueAfter {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	// One that has failed on all the others gets their error, and not a wait for its timeout.
	return from.load.Hung() && (t.streamed || from.watch.progress > 0) && (len(t.tried) > 0 || t.worthWaitingLocked())
}

// stoodStillSince reports whether an engine's own counter shows that it has generated nothing since some time.
func (d *dispatcher) stoodStillSince(r *replica, since time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	r.noticeLifeLocked(time.Now())
	return r.watch.counts && r.scrapedAt.Sub(since) > 2*scrapeLag && r.load.AliveAt().Before(since.Add(scrapeLag))
}

// seemsDead reports whether a replica is down, or hung by its own counter. Without
// one, a stream that it is holding back may be what keeps it from answering canaries.
func (d *dispatcher) seemsDead(r *replica) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !r.load.Up() || r.load.Hung() && r.watch.progress > 0
}
