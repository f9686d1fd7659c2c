package control

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

// Drains say which replicas operators have taken out of service. Of two changes to a
// replica, the later wins. A drain is kept by name and outlasts its replica, which may come back.
type Drains struct {
	env
	dispatcher *dispatch.Dispatcher
	// changing makes the ledger and the audit log see changes in the order in which they took effect.
	changing sync.Mutex
}

func (d *Drains) addTo(all *state.Set) { all.Drains = d.dispatcher.Drains() }

func (d *Drains) merge(theirs state.Set, result *mergeResult) {
	result.fresh.Drains, result.ahead.Drains = mergeEach(theirs.Drains, d.dispatcher.AdoptDrain)
}

// Set takes a replica out of service or puts it back. Asking for what is already so changes nothing.
func (d *Drains) Set(ctx context.Context, drain policy.Drain) (status.Drained, error) {
	result, err := d.set(drain)
	if err != nil {
		return status.Drained{}, err
	}
	return result, d.keeper.awaitStored(ctx)
}

func (d *Drains) set(drain policy.Drain) (status.Drained, error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	change, err := d.dispatcher.SetDrain(drain)
	if err == nil && change.Changed {
		d.keeper.publish(state.Set{Drains: []policy.Drain{change.Drained.Drain}})
		d.audit(audit.Entry{Kind: audit.Drain, By: drain.By, Reason: drain.Reason, Backend: drain.Backend, Models: change.Models, Text: describeDrain(change.Drained)})
	}
	return change.Drained, err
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
