package gateway

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

// Drain takes a replica out of service or puts it back. Asking for what is already so changes nothing.
func (g *Gateway) Drain(ctx context.Context, drain policy.Drain) (status.Drained, error) {
	result, err := g.drain(drain)
	if err != nil {
		return result, err
	}
	return result, g.settle(ctx)
}

func (g *Gateway) drain(drain policy.Drain) (status.Drained, error) {
	g.operating.Lock()
	defer g.operating.Unlock()
	change, err := g.dispatcher.SetDrain(drain)
	if change.Changed {
		g.keep(peers.Facts{Drains: []policy.Drain{change.Drained.Drain}})
		g.audit(audit.Entry{Kind: audit.Drain, By: drain.By, Reason: drain.Reason, Backend: drain.Backend, Models: change.Models, Text: describeDrain(change.Drained)})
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

// AbsentDrains returns the drains of names that no replica has now. They apply to the next that does.
func (g *Gateway) AbsentDrains() []policy.Drain { return g.dispatcher.AbsentDrains() }
