package gateway

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// A request calls for each level at a share of the wait that it can afford.
const (
	delayAt = 0.1
	trimAt  = 0.3
	// New conversations go first, since the others would lose their cache and change their voice.
	downshiftNewAt     = 0.5
	downshiftOngoingAt = 0.85

	// bouncePause is how long a request stays put after a smaller model had no room after all.
	bouncePause = 50 * time.Millisecond
)

// steerLocked decides what form a request is to take, before it looks for a seat.
// It returns a detour or errReconsider if that is not the form that it has.
func (d *dispatcher) steerLocked(t *ticket, now time.Time) error {
	if current := t.form.model; current != t.asked && (!t.worthWaitingLocked() || d.shedsLocked(t, current, now)) {
		t.fallbacks = slices.DeleteFunc(t.fallbacks, func(m *model) bool { return m == current })
		return detour{t.asked}
	}
	p, order := t.pool(), d.switchboard.InForce(t.scope(t.form.model), now)
	if order.Level == policy.Shed {
		t.shedBy = meter.ByOrder
		return &overload{"an operator has it refusing the class " + t.class.Name, order.Until.Sub(now)}
	}
	if t.form.model == t.asked {
		if smaller := d.detourLocked(t, order, now); smaller != nil {
			return detour{smaller}
		}
	}
	switch {
	case t.barred && t.form.model == t.asked:
		return errBarred
	case !t.worthWaitingLocked():
		return errNoReplica
	case order.Level != policy.Off && t.class.Background && p.sheddingAboveLocked(t.class.Priority, now):
		return &overload{"it is refusing background work", calmGuess}
	}
	trims := order.Level == policy.Trim || order.Level != policy.Off && p.ladder.AtLeast(policy.Trim)
	if trim := trims && t.trimmable && t.form.model.Trim != nil; trim != t.form.trim {
		t.form.trim, t.trimmedBy = trim, causeOf(policy.Trim, order.Level)
		return errReconsider
	}
	return nil
}

// calmGuess is when to come back to a model that is shedding for an unknown time.
const calmGuess = 10 * time.Second

func (d *dispatcher) shedsLocked(t *ticket, on *model, now time.Time) bool {
	return d.switchboard.InForce(t.scope(on), now).Level == policy.Shed
}

// delayedLocked reports whether an operator is keeping the ticket waiting.
func (d *dispatcher) delayedLocked(t *ticket, now time.Time) bool {
	return t.class.Background && d.switchboard.InForce(t.scope(t.form.model), now).Level == policy.Delay
}

// detourLocked returns the smaller model that a request goes to however busy its own is, if there is one.
func (d *dispatcher) detourLocked(t *ticket, order policy.Order, now time.Time) *model {
	p := t.asked.pool
	switch {
	case len(t.fallbacks) == 0:
	case t.barred || order.Level != policy.Off && !t.worthWaitingLocked():
		if t.movedBy = meter.ByNoReplica; t.barred {
			t.movedBy = meter.ByBudget
		}
		if roomy := d.fallbackLocked(t, now, true); roomy != nil {
			return roomy
		}
		return d.fallbackLocked(t, now, false)
	case order.Level == policy.Downshift:
		t.movedBy = meter.ByOrder
		return d.fallbackLocked(t, now, true)
	case order.Level != policy.Off && t.ongoing && p.ladder.Needed(now, policy.Downshift):
		if name, moved := p.downshifted.Get(t.conversation); moved {
			if i := slices.IndexFunc(t.fallbacks, func(m *model) bool { return m.Name == name }); i >= 0 && d.takesLocked(t, t.fallbacks[i], now, true) {
				t.movedBy = meter.ByOverload
				return t.fallbacks[i]
			}
		}
	}
	return nil
}

// fallbackLocked returns the first smaller model that can take the request, or nil.
func (d *dispatcher) fallbackLocked(t *ticket, now time.Time, needsRoom bool) *model {
	if needsRoom && now.Before(t.stayUntil) {
		return nil
	}
	for _, smaller := range t.fallbacks {
		if d.takesLocked(t, smaller, now, needsRoom) {
			return smaller
		}
	}
	return nil
}

// takesLocked reports whether a smaller model fits the request, and if need be has room for it now.
func (d *dispatcher) takesLocked(t *ticket, smaller *model, now time.Time, needsRoom bool) bool {
	p, tokens := smaller.pool, t.tokensOn(smaller)
	if d.shedsLocked(t, smaller, now) || smaller.ContextLength > 0 && tokens+t.maxTokens > smaller.ContextLength {
		return false
	}
	of := p.demandLocked(t.class)
	if needsRoom && p.waitingFromLocked(t.class.Priority) {
		return false
	}
	return slices.ContainsFunc(p.members, func(m *member) bool {
		r := m.replica
		return r.load.Usable() && t.accepts(m) && (m.contextLocked() == 0 || tokens+t.maxTokens <= m.contextLocked()) &&
			(!needsRoom || r.load.HasRoom() && d.checkLocked(t, of, m, tokens, 0, now).Reason == "")
	})
}

// judgeArrivalLocked says what becomes of a request that has just had to queue, if not that it waits.
func (d *dispatcher) judgeArrivalLocked(t *ticket, now time.Time) error {
	if d.delayedLocked(t, now) || !d.holdsBack {
		return nil
	}
	p := t.pool()
	expected, known := p.expectedWaitLocked(t, now)
	if t.outsized {
		expected = min(expected, t.class.MaxWait/2) // by then it no longer needs the replica idle
	}
	wait := now.Sub(t.place.Arrival) + expected
	if t.form.model != t.asked && !t.barred && (!known || wait > t.slack()) && t.couldUseLocked(t.asked.pool) {
		t.stayUntil = now.Add(bouncePause)
		return detour{t.asked}
	}
	if err := d.escalateLocked(t, now, wait); err != nil {
		return err
	}
	hopeless := !t.outsized && wait > t.class.MaxWait && (t.demand.queued > 1 || p.backlogAboveLocked(t, now) > t.class.MaxWait)
	if wait > t.slack() && d.mayShedLocked(t, now) && t.demand.Late(now, t.class.SLO.TTFT, t.demand.queued, hopeless) {
		d.needLocked(t, policy.Shed, now, wait)
		return &overload{"the answer would come too late", expected}
	}
	if hopeless {
		return &overload{fmt.Sprintf("the wait would be about %v, and the class %s waits %v at most", expected.Round(100*time.Millisecond), t.class.Name, t.class.MaxWait), expected}
	}
	return nil
}

func (d *dispatcher) mayShedLocked(t *ticket, now time.Time) bool {
	return t.class.SLO.TTFT > 0 && !t.outsized && d.switchboard.InForce(t.scope(t.form.model), now).Level != policy.Off
}

// escalateLocked raises the level to what a waiting request calls for, if its
// whole wait comes to so much. It returns a detour if the request is to be downshifted.
func (d *dispatcher) escalateLocked(t *ticket, now time.Time, wait time.Duration) error {
	p, order := t.pool(), d.switchboard.InForce(t.scope(t.form.model), now).Level
	if order == policy.Off {
		return nil
	}
	used, downshiftAt := float64(wait)/float64(max(t.slack(), 1)), downshiftNewAt
	if t.ongoing {
		downshiftAt = downshiftOngoingAt
	}
	if t.form.model == t.asked && (used > downshiftAt || order == policy.Downshift) {
		if smaller := d.fallbackLocked(t, now, true); smaller != nil {
			if t.movedBy = causeOf(policy.Downshift, order); order != policy.Downshift {
				d.needLocked(t, policy.Downshift, now, wait)
				p.downshifted.Add(t.conversation, smaller.Name)
				d.outbox.downshifted(p, t.conversation, smaller)
			}
			return detour{smaller}
		}
	}
	switch {
	case t.class.Background:
	case used > trimAt && t.form.model.Trim != nil:
		d.needLocked(t, policy.Trim, now, wait)
	case used > delayAt && slices.ContainsFunc(p.demands, func(of *demand) bool { return of.class.Background && of.Active(now) }):
		d.needLocked(t, policy.Delay, now, wait)
	}
	return nil
}

// reviewLocked looks again at the requests that have waited longest, since a
// prediction can be wrong and a smaller model can come free.
func (d *dispatcher) reviewLocked(p *pool, now time.Time) {
	// A request that is sent on takes its new seat only a moment later, so few go at once.
	const mostAtOnce, depth = 4, 8
	for range mostAtOnce {
		var late *ticket
		var verdict error
	search:
		for waiters := range p.queue.Flows() {
			for _, t := range waiters[:min(len(waiters), depth)] {
				if verdict = d.reviewOneLocked(t, now); verdict != nil {
					late = t
					break search
				}
			}
		}
		if late == nil {
			return
		}
		d.answerLocked(late, now, admission{err: verdict})
	}
}

func (d *dispatcher) reviewOneLocked(t *ticket, now time.Time) error {
	if d.delayedLocked(t, now) || !d.holdsBack {
		return nil
	}
	waited := now.Sub(t.place.Arrival)
	if err := d.escalateLocked(t, now, waited); err != nil {
		return err
	}
	if waited > t.slack() && t.demand.Shedding(now) && d.mayShedLocked(t, now) {
		return d.overloadLocked(t, now, "the answer would come too late")
	}
	return nil
}

// overloadLocked refuses a waiting ticket, and tells it how long its wait would have been.
func (d *dispatcher) overloadLocked(t *ticket, now time.Time, why string) error {
	if order := d.switchboard.InForce(t.scope(t.form.model), now); t.class.Background && order.Level == policy.Delay {
		t.shedBy = meter.ByOrder
		return &overload{"an operator is holding back the class " + t.class.Name, order.Until.Sub(now)}
	}
	wait, known := t.pool().expectedWaitLocked(t, now)
	if !known {
		wait = max(now.Sub(t.place.Arrival), time.Second)
	}
	return &overload{why, max(wait, 1)}
}
