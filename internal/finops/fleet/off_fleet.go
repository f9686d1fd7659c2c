package fleet

import (
	"slices"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// OffFleet counts the calls that the GPU spend did not pay for. If they counted as the fleet's work, it would look
// cheaper than it is.
type OffFleet struct {
	Answers int64

	ProviderSpend meter.Opt[meter.USD] // hosted providers' tokens, at their prices
	ProviderTasks int64                // the qualified tasks that this paid for
	// UncostedTasks are qualified tasks that ended at a provider with no price, or on GPUs with no bill and no price.
	UncostedTasks int64
}

func (o *OffFleet) add(other OffFleet) {
	o.Answers += other.Answers
	add(&o.ProviderSpend, other.ProviderSpend)
	o.ProviderTasks += other.ProviderTasks
	o.UncostedTasks += other.UncostedTasks
}

// served holds one consumer's calls in a slice, until it is known what paid for them.
type served struct {
	row            *Row
	backend, model string

	requests, unpriced, answers, qualifiedTasks int64
	cost                                        meter.USD
}

func servedOf(row *Row, g *rollup.Group) served {
	return served{row, g.Labels[meter.DimBackend], g.Labels[meter.DimModel], g.Requests, g.Unpriced, g.Answers, g.QualifiedTasks, g.Cost}
}

// findPayer adds calls to their row's OffFleet, unless the GPU spend paid for them. The slice is empty if nothing
// is known about their time.
func (a *allocator) findPayer(calls served, s *slice) {
	off := OffFleet{Answers: calls.answers, UncostedTasks: calls.qualifiedTasks}
	watched := slices.IndexFunc(s.replicas, func(r *replica) bool { return r.Backend == calls.backend })
	switch {
	case watched >= 0:
		if r := s.replicas[watched]; r.billed || r.PerGPUHour != nil {
			return
		}
	case a.providers[calls.backend]:
		off.UncostedTasks = min(calls.qualifiedTasks, calls.unpriced)
		off.ProviderSpend, off.ProviderTasks = known(calls.cost, calls.unpriced < calls.requests), calls.qualifiedTasks-off.UncostedTasks
	case slices.ContainsFunc(s.unmatched, calls.mayBePaidBy):
		return
	}
	calls.row.OffFleet.add(off)
}

// mayBePaidBy reports whether a charge that matched no known replica could be for the GPUs that served these
// calls.
func (calls served) mayBePaidBy(c charge) bool {
	unwatched := fleetdata.ReplicaHour{Backend: calls.backend, Models: []string{calls.model}}
	return c.line.Kind == fleetdata.GPUTime && lineNames(c.line, &unwatched)
}
