package gateway

import (
	"sync"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
)

// newsdesk is the gateway as its peers.Bus sees it.
type newsdesk struct {
	g   *Gateway
	bus *peers.Bus

	mu        sync.Mutex
	facts     peers.Facts
	responses []peers.Response
	seals     []peers.Seal
}

// Peers describes the link to the other gateways. It is nil without Redis.
func (g *Gateway) Peers() *peers.Health {
	if g.desk == nil {
		return nil
	}
	return new(g.desk.bus.Health())
}

// announce has facts told in the next batch. A nil newsdesk tells nobody.
func (n *newsdesk) announce(facts peers.Facts) {
	if n != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.facts.Add(facts)
		n.bus.Soon()
	}
}

func (n *newsdesk) announceResponse(response peers.Response) {
	if n != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.responses = append(n.responses, response)
		n.bus.Soon()
	}
}

func (n *newsdesk) announceSeal(made peers.Seal) {
	if n != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.seals = append(n.seals, made)
		n.bus.Soon()
	}
}

func (n *newsdesk) Tell(whole bool) peers.News {
	news := n.g.dispatcher.Peers().Tell(whole)
	n.mu.Lock()
	news.Facts, news.Responses, n.facts, n.responses = n.facts, n.responses, peers.Facts{}, nil
	news.Seals, n.seals = n.seals, nil
	n.mu.Unlock()
	if whole {
		news.Facts = n.g.facts()
	}
	return news
}

func (n *newsdesk) Hear(from peers.ID, news *peers.News, inStep bool) {
	n.g.dispatcher.Peers().Hear(from, news, inStep)
	for _, r := range news.Responses {
		n.g.responses.Adopt(r)
	}
	for _, made := range news.Seals {
		n.g.seals.Adopt(made)
	}
	// Each gateway stores what is new to it, since the teller may have a ledger of its own, or die first.
	fresh, _ := n.g.adopt(news.Facts)
	n.g.shelve(fresh)
}

func (n *newsdesk) Replicas() []string                { return n.g.dispatcher.Peers().Replicas() }
func (n *newsdesk) Cache(replica string) *peers.Cache { return n.g.dispatcher.Peers().Cache(replica) }
func (n *newsdesk) Lose(id peers.ID)                  { n.g.dispatcher.Peers().Lose(id) }
func (n *newsdesk) Count(all, known int)              { n.g.dispatcher.Peers().Count(all, known) }
