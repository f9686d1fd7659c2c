package gateway

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
)

// turnMargin is far more than the age of news, so that two gateways never each wait for the other for long.
const turnMargin = 200 * time.Millisecond

// yieldToPeersLocked strikes out the candidates that requests at other gateways
// have a better claim to, and reports whether any is left.
func (d *dispatcher) yieldToPeersLocked(t *ticket, now time.Time) bool {
	for _, peer := range d.mirrors {
		for _, waiting := range peer.waiting {
			if waiting.Model == t.pool().name && t.comesAfterLocked(waiting, now.Sub(peer.heard), now) {
				d.keepOnlyLocked(func(m *member, _ int) bool { return !m.serves(waiting.Class) })
			}
		}
	}
	return len(d.members) > 0
}

// comesAfterLocked puts a higher class first. Within a class, the gateway whose
// request ends is the first to know, and would keep that seat for ever. So the
// longer queue goes first, but each gateway gets turns, for its own lightest team.
func (t *ticket) comesAfterLocked(theirs peers.Waiting, age time.Duration, now time.Time) bool {
	of := t.pool().demandNamedLocked(theirs.Class)
	if of != t.demand {
		return of != nil && of.class.Priority > t.class.Priority
	}
	starved := of.starvedFor(now)
	return theirs.Oldest > 0 && (theirs.Starved+age > starved+turnMargin ||
		starved < turnMargin && theirs.Oldest+age > t.pool().oldestLocked(of, now)+turnMargin)
}
