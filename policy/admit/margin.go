package admit

import (
	"cmp"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
)

const (
	// backlogShare is how much of an objective for the first token may be spent
	// behind other prompts inside an engine. The rest is for waiting where the
	// order can still be chosen, and for the request's own prefill.
	backlogShare = 0.3
	// batchBacklog is the backlog allowed where no class has an objective. It only keeps the engine fed.
	batchBacklog = time.Second
)

// Margin is the capacity that a request must leave on a replica for those that may come after it.
type Margin struct {
	// Backlog is the most prefill that may stand ahead of the request.
	Backlog time.Duration
	// Total is the most that the backlog and its own prefill may come to, or 0 for no limit.
	Total time.Duration
	// TBT is the strictest objective of an answer that may come next, and Output that answer's length.
	TBT    time.Duration
	Output int
	// Yields is set when a higher class may come next, and Contested when that class is in use now.
	Yields, Contested bool
	// Spare is how much of the higher class's prefill the answers under way must still be able to bear.
	Spare time.Duration
	// Exclusive lets the request go only to an idle replica.
	Exclusive bool
}

// MarginFor returns the Margin that a request leaves for its own class, whose answers have so many tokens.
func MarginFor(class *config.Class, output int) Margin {
	return Margin{Backlog: cmp.Or(scale(class.SLO.TTFT, backlogShare), batchBacklog), TBT: class.SLO.TBT, Output: output}
}

// LeaveFor widens the Margin for a higher class, if that is in use. A request of a
// background class leaves some capacity even if it is not.
//
// It reports whether the request's prefill is so long that a request of the higher
// class could not be on time behind it.
func (m *Margin) LeaveFor(now time.Time, higher *Demand, own *config.Class, f Forecast) (blocks bool) {
	active, slo := higher.Active(now), higher.Class.SLO
	if !active && !own.Background {
		return false
	}
	m.Yields, m.Contested = true, m.Contested || active
	if slo.TBT > 0 && (m.TBT == 0 || slo.TBT < m.TBT) {
		m.TBT = slo.TBT
		_, m.Output = higher.Output(0)
	}
	if slo.TTFT == 0 {
		return false
	}
	m.Backlog = min(m.Backlog, scale(slo.TTFT, backlogShare))
	if !active {
		return false
	}
	// Two of its requests may come together, and each needs its own prefill after this one's.
	total := max(slo.TTFT-slo.TTFT/10-2*higher.prefill-2*f.Step, 1)
	m.Total, m.Spare = min(cmp.Or(m.Total, total), total), max(m.Spare, 2*higher.prefill)
	return f.Prefill+higher.prefill > slo.TTFT
}

// WaitsForCache reports whether a request should wait so long in all for the replica that
// holds its prompt, which saves it so much prefill. A wait of several times the saving
// is worth it, because computing the prompt again also slows other requests.
func WaitsForCache(wait, saving, slack time.Duration) bool {
	const waitPerSaving = 8
	return wait < min(waitPerSaving*saving, slack/2)
}

// Overridable reports whether a request that can wait no longer may go to the replica
// that holds its prompt, in spite of the shortage. The replica must be short only of
// time, and the tokens that its cache saves must be a fair part of those left to prefill.
func (s Shortage) Overridable(saved, uncached int) bool {
	const uncachedPerSaved = 4
	return (s.Reason == NoPrefill || s.Reason == NoPace) && uncached < uncachedPerSaved*saved
}
