package gateway

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// drains has the last word on each replica, by name. It outlasts the replica, which may come back.
type drains map[string]policy.Drain

// Drain takes a replica out of service or puts it back. Asking for what is already so changes nothing.
func (g *Gateway) Drain(ctx context.Context, drain policy.Drain) (status.Drained, error) {
	result, err := g.drain(drain)
	if err != nil {
		return result, err
	}
	return result, g.settle(ctx)
}

// drain stores and audits under the lock, so that the ledger sees changes in the order that they took effect.
func (g *Gateway) drain(drain policy.Drain) (status.Drained, error) {
	d, now := &g.dispatcher, time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	last, r := d.drains[drain.Backend], d.named[drain.Backend]
	if r == nil && !last.Drained {
		return status.Drained{}, errNoSuchBackend(drain.Backend, slices.Sorted(maps.Keys(d.named)))
	}
	changes := drain.Drained != last.Drained || drain.Drained && drain.Reason != "" && drain.Reason != last.Reason
	if changes {
		// The last change may be from a gateway whose clock is ahead.
		if drain.Changed = now.UTC(); !drain.Changed.After(last.Changed) {
			drain.Changed = last.Changed.Add(time.Microsecond)
		}
		d.setDrainLocked(drain, r, now)
		last = drain
	}

	result := status.Drained{Drain: last, Unserved: []string{}}
	result.Backend = drain.Backend
	var models []string
	if r != nil {
		result.InFlight = r.load.InFlight()
		for _, p := range r.pools {
			models = append(models, p.name)
			if !slices.ContainsFunc(p.members, func(m *member) bool { return m.replica.load.Usable() }) {
				result.Unserved = append(result.Unserved, p.name)
			}
		}
	}
	if changes {
		g.keep(peers.Facts{Drains: []policy.Drain{drain}})
		g.audit(audit.Entry{Kind: audit.Drain, By: drain.By, Reason: drain.Reason, Backend: drain.Backend, Models: models, Text: describeDrain(result)})
	}
	return result, nil
}

func errNoSuchBackend(name string, known []string) error {
	const mostListed = 20
	if more := len(known) - mostListed; more > 0 {
		known = append(known[:mostListed], fmt.Sprintf("and %d more that sluice status lists", more))
	}
	return wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no backend %.200q. Choose from: %s.", name, strings.Join(known, ", ")).About("backend")
}

func describeDrain(d status.Drained) string {
	switch {
	case !d.Drained:
		return fmt.Sprintf("The backend %s was restored.", d.Backend)
	case len(d.Unserved) > 0:
		return fmt.Sprintf("The backend %s was drained, which leaves no usable replica of %s.", d.Backend, strings.Join(d.Unserved, ", "))
	}
	return fmt.Sprintf("The backend %s was drained.", d.Backend)
}

// adoptDrain puts into force a change that was made elsewhere or before the start, if it is the later.
func (d *dispatcher) adoptDrain(theirs policy.Drain) (stands policy.Drain, fresh, ahead bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if ours := d.drains[theirs.Backend]; !theirs.Changed.After(ours.Changed) {
		return ours, false, ours.Changed.After(theirs.Changed)
	}
	d.setDrainLocked(theirs, d.named[theirs.Backend], time.Now())
	return theirs, true, false
}

// AbsentDrains returns the drains of names that no replica has now. They apply to the next that does.
func (g *Gateway) AbsentDrains() []policy.Drain {
	d := &g.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	absent := []policy.Drain{}
	for name, drain := range d.drains {
		if drain.Drained && d.named[name] == nil {
			absent = append(absent, drain)
		}
	}
	slices.SortFunc(absent, func(a, b policy.Drain) int { return strings.Compare(a.Backend, b.Backend) })
	return absent
}

// setDrainLocked takes the replica that has the drain's name, or nil.
func (d *dispatcher) setDrainLocked(drain policy.Drain, r *replica, now time.Time) {
	if d.drains == nil {
		d.drains = drains{}
	}
	if d.drains[drain.Backend] = drain; r != nil {
		r.load.SetDrained(drain.Drained)
		d.changedLocked(r, now)
	}
}

// inForce returns a replica's drain, or nil if it is in service.
func (d drains) inForce(name string) *policy.Drain {
	if drain := d[name]; drain.Drained {
		return &drain
	}
	return nil
}
