package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// nameMembersLocked works out what each of a pool's backends calls its model,
// after a change in the configuration or in a backend's list of models.
func (p *pool) nameMembersLocked() {
	for _, m := range p.members {
		p.noteOthersLocked(m.replica.catalog, engine.KindOf(m.Engine, m.replica.catalog))
	}
	for i, old := range p.members {
		m := newMember(p, old.replica, old.Backend)
		around := engine.Neighbours{Sharers: m.sharersLocked(), Configured: p.configuredNames, SeenBeside: p.otherModels}
		naming := m.kind.Resolve(m.replica.catalog, m.modelName(), around)
		m.model, m.quotedModel = naming.Model, jsonscan.Quote(naming.Model.ID)
		m.unlisted, m.lacksModel, m.alsoServes = naming.Unlisted, naming.Lacking, naming.AlsoServes
		p.members[i] = m
	}
}

func (m *member) modelName() engine.Name { return engine.Name{Own: m.pool.name, Configured: m.Model} }

// membersLocked returns the replica's member in each of its pools.
func (r *replica) membersLocked() (members []*member) {
	for _, p := range r.pools {
		for _, m := range p.members {
			if m.replica == r {
				members = append(members, m)
			}
		}
	}
	return members
}

// sharersLocked names the other models that use the member's replica.
func (m *member) sharersLocked() (names []engine.Name) {
	for _, other := range m.replica.membersLocked() {
		if other.pool != m.pool {
			names = append(names, other.modelName())
		}
	}
	return names
}

// lacksAModel reports whether some pool waits for the replica to load its model.
func (d *dispatcher) lacksAModel(r *replica) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(r.membersLocked(), func(m *member) bool { return m.lacksModel })
}

// namingProblemLocked says what is wrong with the model's name on this backend, or returns "".
func (m *member) namingProblemLocked() string {
	if m.alsoServes != "" {
		return fmt.Sprintf("it does not list the model %q, so its only model %q answers, as it does for %q; "+
			"if that is meant, set the backend's model to it, and otherwise load the adapter", m.pool.name, m.model.ID, m.alsoServes)
	}
	if !m.unlisted {
		return ""
	}
	problem := fmt.Sprintf("it does not list the model %q", m.model.ID)
	if !m.lacksModel {
		return problem + "; set the backend's model"
	}
	return fmt.Sprintf("%s, and so gets none of its requests; load that model or adapter, or set the backend's model to one of: %.200s",
		problem, strings.Join(m.replica.catalog.IDs(), ", "))
}

// errNoBackend is the error for a model that has no replica to serve it.
func (x *exchange) errNoBackend() *wire.Error {
	if x.g.dispatcher.any(x.model.pool, func(m *member) bool { return m.lacksModel && m.replica.load.Up() }) {
		return wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
			"No healthy backend has loaded the model %q. Ask the operator to look at `sluice status`.", x.model.Name).After(lookEvery)
	}
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
		"No backend of the model %q is healthy. Try again shortly.", x.model.Name).After(lookEvery)
}
