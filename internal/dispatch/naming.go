package dispatch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// naming is what a pool knows of other models' names. With it, a replica that lists
// a single unknown model can be told from one that has lost the pool's adapter.
type naming struct {
	configured []engine.Name // the names of all models in the configuration
	// others are known not to be the pool's model, because an engine has listed them beside it.
	others []string
}

// noteOthers remembers the models that an engine lists beside the pool's own.
func (n *naming) noteOthers(own string, catalog engine.Catalog, kind *engine.Kind) {
	if _, listed := catalog.Find(own); !listed || kind.Hosted {
		return
	}
	// Adapters come and go, so the list is bounded. An engine lists its base model first, so that one is kept.
	const most = 64
	var others []string
	add := func(id string) {
		if id != own && len(others) < most && !slices.Contains(others, id) {
			others = append(others, id)
		}
	}
	for _, model := range catalog.Models {
		add(model.ID)
	}
	for _, id := range n.others {
		add(id)
	}
	n.others = others
}

// resolveNames gives the pool new endpoints, which know what each backend calls the model.
// It follows a change in the configuration, or in a backend's list of models.
func (p *pool) resolveNames() {
	for _, e := range p.endpoints {
		p.naming.noteOthers(p.name, e.Replica.catalog, engine.KindOf(e.Engine, e.Replica.catalog))
	}
	resolved := make([]*Endpoint, len(p.endpoints))
	for i, old := range p.endpoints {
		catalog := old.Replica.catalog
		kind := engine.KindOf(old.Engine, catalog)
		around := engine.Neighbours{Sharers: old.sharers(), Configured: p.naming.configured, SeenBeside: p.naming.others}
		found := kind.Resolve(catalog, old.modelName(), around)
		resolved[i] = &Endpoint{
			Backend: old.Backend, Replica: old.Replica, pool: p, Kind: kind, provider: engine.IsProvider(old.Backend, catalog),
			Served: found.Model, QuotedModel: jsonscan.Quote(found.Model.ID),
			unlisted: found.Unlisted, lacksModel: found.Lacking, alsoServes: found.AlsoServes,
		}
	}
	p.publish(resolved)
}

func (e *Endpoint) modelName() engine.Name { return engine.Name{Own: e.pool.name, Configured: e.Model} }

// sharers names the other models that use the endpoint's replica.
func (e *Endpoint) sharers() (names []engine.Name) {
	for _, other := range e.Replica.endpoints() {
		if other.pool != e.pool {
			names = append(names, other.modelName())
		}
	}
	return names
}

// namingProblem says what is wrong with the model's name on this backend, or returns "".
func (e *Endpoint) namingProblem() string {
	if e.alsoServes != "" {
		return fmt.Sprintf("it does not list the model %q, so its only model %q answers, as it does for %q; "+
			"if that is meant, set the backend's model to it, and otherwise load the adapter", e.pool.name, e.Served.ID, e.alsoServes)
	}
	if !e.unlisted {
		return ""
	}
	problem := fmt.Sprintf("it does not list the model %q", e.Served.ID)
	if !e.lacksModel {
		return problem + "; set the backend's model"
	}
	return fmt.Sprintf("%s, and so gets none of its requests; load that model or adapter, or set the backend's model to one of: %.200s",
		problem, strings.Join(e.Replica.catalog.IDs(), ", "))
}
