package dispatch

import (
	"maps"
	"slices"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
)

// Peers is the Dispatcher as the link to the other gateways sees it.
type Peers struct{ d *Dispatcher }

// Peers returns the Dispatcher's side of that link. Options.WakePeers must have been set.
func (d *Dispatcher) Peers() Peers { return Peers{d} }

// Tell returns what has happened since it was last called. A whole update also lists every request in flight.
func (p Peers) Tell(whole bool) peers.Update {
	d := p.d
	now := d.lock()
	defer d.unlock()
	update := d.outbox.take(whole, d.fleet.pools)
	for _, pool := range d.fleet.pools {
		update.Waiting = append(update.Waiting, waitingClasses(pool, &d.steering, now)...)
	}
	return update
}

// Hear takes in a peer's update. InStep says that none of its updates has been missed since its last whole one.
func (p Peers) Hear(from peers.ID, update *peers.Update, inStep bool) {
	now := p.d.lock()
	defer p.d.unlock()
	p.d.mirrors.hear(from, update, inStep, now)
	p.d.scheduler.fill(now)
}

// Lose forgets a peer's load.
func (p Peers) Lose(id peers.ID) {
	now := p.d.lock()
	defer p.d.unlock()
	p.d.mirrors.lose(id, now)
}

// Count says how many gateways there are, and of how many the load is known.
// Each max_concurrency is split with the rest.
func (p Peers) Count(all, known int) {
	now := p.d.lock()
	defer p.d.unlock()
	p.d.fleet.shareLimits(all, known)
	p.d.scheduler.fill(now)
}

// Replicas returns the names of the replicas.
func (p Peers) Replicas() []string {
	p.d.mu.Lock()
	defer p.d.unlock()
	return slices.Collect(maps.Keys(p.d.fleet.byName))
}

// Cache returns what a replica should hold, for a gateway that has just started. It returns nil for an unknown name.
func (p Peers) Cache(name string) *peers.Cache {
	const mostBlocks = 1 << 15 // which come to some 300 KB
	p.d.mu.Lock()
	defer p.d.unlock()
	replica := p.d.fleet.byName[name]
	if replica == nil {
		return nil
	}
	return &peers.Cache{Replica: name, Blocks: peers.Pack(replica.index.Latest(mostBlocks))}
}
