package gateway

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/inbound"
	"github.com/sluice-gateway/sluice/policy"
)

// WithoutHangupWatcher has the gateways that start makes watch their clients as
// they do where there is no epoll. No other test may be running.
func WithoutHangupWatcher(start func()) {
	defer func() { watchHangups = inbound.NewHangupWatcher }()
	watchHangups = func(func(string, func())) *inbound.HangupWatcher { return nil }
	start()
}

// BackdatePriorityRefusals makes it seem that each engine which has refused priority did so earlier.
func (g *Gateway) BackdatePriorityRefusals(by time.Duration) {
	for _, m := range g.snapshot.Load().models {
		for _, e := range m.Endpoints() {
			if e.Replica.RefusesPriority() {
				e.Replica.NotePriorityRefused(time.Now().Add(-by))
			}
		}
	}
}

// AdoptDrain takes in a drain as if from another gateway, and reports whether it was the later.
func (g *Gateway) AdoptDrain(drain policy.Drain) bool {
	_, fresh, _ := g.dispatcher.AdoptDrain(drain)
	return fresh
}
