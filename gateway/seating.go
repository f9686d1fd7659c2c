package gateway

import (
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/router"
)

const (
	// A request waits for the replica that holds its prompt up to waitPerSaving times
	// the prefill that this saves. Then it may press in, if it has no more than
	// pressPerSaving times that prefill left to do.
	waitPerSaving, pressPerSaving = 8, 4
)

// seating is the scratch space of one choice.
type seating struct {
	candidates []router.Candidate
	members    []*member
	heads      []*ticket
	holdings   holdings
}

// seatLocked seats the ticket on the best replica that has room for it, if one
// has. If not, it reserves the replicas that it waits for.
func (d *dispatcher) seatLocked(t *ticket, now time.Time) seat {
	tokens := t.prompt.Tokens()
	elsewhere := d.gatherLocked(t, tokens)
	if len(d.members) == 0 || d.holdsBack && (!d.leaveHeadroomLocked(t, now) || !d.yieldToPeersLocked(t, now)) {
		t.held = policy.NoSeat
		d.reserveAllLocked(t, policy.Hold{Reason: policy.NoSeat}, now)
		return seat{}
	}
	best := router.Pick(now, d.candidates, tokens, t.prompt.Opening())
	chosen, cached := d.members[best], d.candidates[best].Cached
	if hold := d.holdLocked(t, chosen, tokens, cached, now); hold.Reason != "" {
		t.held = hold.Reason
		wanted, wantedCached, slack := chosen, cached, t.slack()
		if chosen, cached = d.pickOpenLocked(t, tokens, now); chosen == nil {
			d.reserveAllLocked(t, hold, now)
			return seat{}
		}
		// A wait for the replica that holds the prompt beats computing it again, which others pay for too.
		saved := wantedCached - cached
		saving := time.Duration(float64(saved) / chosen.replica.load.Forecast(now, 0, 0).PrefillRate * float64(time.Second))
		if now.Sub(t.place.Arrival)+hold.For < min(waitPerSaving*saving, slack/2) {
			d.reserveLocked(wanted.replica, t, hold, now)
			return seat{}
		}
		if saved*pressPerSaving > tokens-wantedCached && t.mayPressLocked(hold, now) {
			chosen, cached = wanted, wantedCached
		} else {
			elsewhere = max(elsewhere, wantedCached)
		}
	}
	for i, c := range d.candidates {
		if d.members[i] != chosen {
			elsewhere = max(elsewhere, c.Cached)
		}
	}
	s := d.takeLocked(t, chosen, tokens, cached, now)
	s.outcome.Elsewhere, s.route = elsewhere, d.route(t, cached)
	return s
}

// mayPressLocked reports whether the ticket may go to a replica that is short only
// of time, while another has room. It may not at a higher class's expense, nor in
// lasting overload, when every request would.
func (t *ticket) mayPressLocked(hold policy.Hold, now time.Time) bool {
	return (hold.Reason == policy.NoPrefill || hold.Reason == policy.NoPace) && !t.class.Background && !t.yieldsLocked(now) && !t.demand.Shedding(now)
}

// yieldsLocked reports whether a higher class is using the ticket's pool.
func (t *ticket) yieldsLocked(now time.Time) bool {
	return slices.ContainsFunc(t.pool().demands, func(of *demand) bool { return of.class.Priority > t.class.Priority && of.Active(now) })
}

// gatherLocked lists the ticket's candidates, and returns the most of its prompt that any other member holds.
func (d *dispatcher) gatherLocked(t *ticket, tokens int) (elsewhere int) {
	d.candidates, d.members, d.holdings = d.candidates[:0], d.members[:0], holdings{}
	// A context that is plainly too short is passed over, though a prompt is never refused on an estimate.
	tooShort := func(m *member) bool { return m.contextLocked() != 0 && m.contextLocked() < tokens*2/3 }
	members := t.pool().members
	anyLong := slices.ContainsFunc(members, func(m *member) bool { return !tooShort(m) && m.replica.load.Usable() && t.accepts(m) })
	for _, m := range members {
		r := m.replica
		cached := r.index.Match(t.prompt.Blocks)
		if m.serves(t.class.Name) {
			d.holdings.add(cached)
		}
		switch {
		case r.load.HasRoom() && t.accepts(m) && (!anyLong || !tooShort(m)):
			d.candidates, d.members = append(d.candidates, router.Candidate{Replica: r.load, Cached: cached}), append(d.members, m)
		case r.load.Up():
			elsewhere = max(elsewhere, cached)
		default:
			elsewhere = tokens // it may have held all of it
		}
	}
	return elsewhere
}

// pickOpenLocked narrows the candidates to those whose gates are open, and picks among them.
func (d *dispatcher) pickOpenLocked(t *ticket, tokens int, now time.Time) (chosen *member, cached int) {
	d.keepOnlyLocked(func(m *member, cached int) bool {
		return !d.reservedLocked(m.replica, t) && d.checkLocked(t, t.demand, m, tokens, cached, now).Reason == ""
	})
	if len(d.members) == 0 {
		return nil, 0
	}
	best := router.Pick(now, d.candidates, tokens, t.prompt.Opening())
	return d.members[best], d.candidates[best].Cached
}

func (d *dispatcher) keepOnlyLocked(keep func(m *member, cached int) bool) {
	kept := 0
	for i, m := range d.members {
		if keep(m, d.candidates[i].Cached) {
			d.members[kept], d.candidates[kept] = m, d.candidates[i]
			kept++
		}
	}
	d.members, d.candidates = d.members[:kept], d.candidates[:kept]
}
