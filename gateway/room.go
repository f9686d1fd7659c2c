package gateway

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/policy"
)

const (
	// backlogShare is how much of an objective for the first token may be spent
	// behind other prompts inside an engine. The rest is for waiting where the
	// order can still be chosen, and for the request's own prefill.
	backlogShare = 0.3
	// batchBacklog is the backlog where no class has an objective. It only keeps the engine fed.
	batchBacklog = time.Second
)

func (t *ticket) work(of *demand, tokens, cached int) policy.Work {
	_, short := of.Output(t.maxTokens)
	return policy.Work{Priority: t.class.Priority, TBT: t.class.SLO.TBT, Streamed: t.streamed, Tokens: tokens, Cached: cached, Output: short}
}

func (r *replica) forecastLocked(now time.Time, tokens, cached int) policy.Forecast {
	f := r.load.Forecast(now, tokens, cached)
	own := time.Duration(float64(tokens-cached) / f.PrefillRate * float64(time.Second))
	return policy.Forecast{Backlog: max(f.FirstToken-own-f.Step, 0), Prefill: own, Step: f.Step, Learned: f.Trust > 0}
}

// holdLocked is checkLocked, except that a member is shut while a request further ahead waits for it.
func (d *dispatcher) holdLocked(t *ticket, m *member, tokens, cached int, now time.Time) policy.Hold {
	hold := d.checkLocked(t, t.demand, m, tokens, cached, now)
	if d.reservedLocked(m.replica, t) {
		hold.Reason = cmp.Or(hold.Reason, policy.NoSeat)
	}
	return hold
}

// checkLocked asks a member's gate whether it can take the ticket now.
func (d *dispatcher) checkLocked(t *ticket, of *demand, m *member, tokens, cached int, now time.Time) policy.Hold {
	r := m.replica
	if !d.holdsBack || m.isProvider() || r.load.InFlight() == 0 {
		return policy.Hold{}
	}
	work, forecast := t.work(of, tokens, cached), r.forecastLocked(now, tokens, cached)
	margin := d.marginLocked(t, m, &work, forecast, now)
	if m.pool == t.pool() {
		t.startup = min(forecast.Backlog, margin.Backlog) + forecast.Prefill + 2*forecast.Step
	}
	hold := r.gate.Check(now, &work, forecast, margin)
	if hold.Reason == policy.Unproven {
		nudge(r.scrapeSoon)
	}
	return hold
}

// marginLocked returns the room that a request must leave on a member: for its own
// class, and for each higher one that is in use. A background class leaves some
// for those that are not, as well.
func (d *dispatcher) marginLocked(t *ticket, m *member, work *policy.Work, f policy.Forecast, now time.Time) policy.Margin {
	share := func(objective time.Duration) time.Duration { return time.Duration(backlogShare * float64(objective)) }
	margin := policy.Margin{Backlog: cmp.Or(share(t.class.SLO.TTFT), batchBacklog), TBT: t.class.SLO.TBT, Output: work.Output}
	for _, p := range m.replica.pools {
		for _, higher := range p.demands {
			if higher.class.Priority <= t.class.Priority {
				break
			}
			active, slo := higher.Active(now), higher.class.SLO
			if !active && !t.class.Background || p == m.pool && !m.serves(higher.class.Name) {
				continue
			}
			margin.Yields, margin.Contested = true, margin.Contested || active
			if slo.TBT > 0 && (margin.TBT == 0 || slo.TBT < margin.TBT) {
				margin.TBT = slo.TBT
				_, margin.Output = higher.Output(0)
			}
			if slo.TTFT == 0 {
				continue
			}
			margin.Backlog = min(margin.Backlog, share(slo.TTFT))
			if active {
				// Two of its requests may come together, and each needs its own prefill after this one's.
				total := max(slo.TTFT-slo.TTFT/10-2*higher.Prefill()-2*f.Step, 1)
				margin.Total, margin.Spare = min(cmp.Or(margin.Total, total), total), max(margin.Spare, 2*higher.Prefill())
				margin.Exclusive = margin.Exclusive || f.Prefill+higher.Prefill() > slo.TTFT && !d.mayBlockLocked(t, m, margin.Backlog, now)
			}
		}
	}
	return margin
}

// mayBlockLocked reports whether a prompt so long that nothing behind it can be
// on time may go to a member: if another replica is free for what comes, or if
// the prompt would otherwise starve.
func (d *dispatcher) mayBlockLocked(t *ticket, m *member, backlog time.Duration, now time.Time) bool {
	if now.Sub(t.place.Arrival) > t.class.MaxWait/2 && (!t.class.Background || !m.pool.ladder.AtLeast(policy.Delay)) {
		return true
	}
	return slices.ContainsFunc(m.pool.members, func(other *member) bool {
		return other != m && len(other.Classes) == 0 && other.replica.load.HasRoom() && other.replica.forecastLocked(now, 0, 0).Backlog <= backlog
	})
}

// leaveHeadroomLocked strikes out the candidates whose seats a higher class needs,
// and reports whether any is left. Seats that it does not need now are lent, and
// come back as requests end.
func (d *dispatcher) leaveHeadroomLocked(t *ticket, now time.Time) bool {
	p, kept, turnover := t.pool(), 0, 0.0
	for _, other := range p.demands {
		turnover += other.Turnover()
	}
	for _, higher := range p.demands {
		if higher.class.Priority <= t.class.Priority {
			break
		}
		if !higher.Active(now) {
			continue
		}
		seats, free := p.seatsLocked(higher.class.Name, now)
		if seats == 0 {
			continue
		}
		need := int(math.Ceil(higher.class.Reserve*float64(seats)-1e-9)) - higher.InFlight
		if patience := higher.class.SLO.TTFT - 2*higher.Prefill(); higher.class.SLO.TTFT > 0 {
			need = max(need, higher.Headroom(now, turnover, max(patience, higher.class.SLO.TTFT/4)*2/3))
		}
		if kept += max(need, 0); free <= kept {
			// An idle replica takes anything, and so does one that the higher class can't use.
			d.keepOnlyLocked(func(m *member, _ int) bool { return m.replica.load.InFlight() == 0 || !m.serves(higher.class.Name) })
		}
	}
	return len(d.members) > 0
}
