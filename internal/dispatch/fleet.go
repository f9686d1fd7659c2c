package dispatch

import (
	"slices"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/policy/admit"
)

// Change says how a configuration differs from the one in force.
type Change int

const (
	// Reloaded is a configuration in which anything may have changed.
	Reloaded Change = iota
	// Rediscovered differs only in which replicas have been discovered, so the other replicas are left alone.
	Rediscovered
)

// Topology is the models and replicas of one configuration. It never changes.
type Topology struct {
	Config *config.Config
	Models map[string]*Model // by name and by alias
	// Replicas has each address once, in the order of the configuration.
	Replicas []*Replica

	// These compare it with the Topology that was in force when it was prepared.
	Added, Removed []*Replica
	AddedModels    []*Model

	byURL map[config.URL]*Replica
	kept  map[*Replica]*config.Backend // the new settings of the replicas that were already running
}

// reconfigureKept gives the replicas that were already running their new settings. It needs no lock.
func (t *Topology) reconfigureKept() {
	for replica, backend := range t.kept {
		replica.reconfigure(backend)
	}
}

// fleet has the pools and replicas that are in force, and what limits their use.
type fleet struct {
	config       *config.Config
	pools        []*pool
	replicas     []*Replica
	byURL        map[config.URL]*Replica
	byName       map[string]*Replica
	replicasMade uint

	// drains has the latest drain of each name. It outlasts the replica, which may come back.
	drains map[string]policy.Drain
	// unknownShare is the share of the gateways whose load is not mirrored here.
	unknownShare float64
}

// prepare returns the Topology of a configuration, which reuses the running pools and replicas.
func (f *fleet) prepare(d *Dispatcher, cfg *config.Config) *Topology {
	t := &Topology{Config: cfg, Models: map[string]*Model{}, byURL: map[config.URL]*Replica{}, kept: map[*Replica]*config.Backend{}}
	for _, settings := range cfg.Models {
		m := &Model{Model: settings, QuotedName: jsonscan.Quote(settings.Name), pool: f.poolNamed(settings.Name)}
		if m.pool == nil {
			m.pool = newPool(m.Name)
			t.AddedModels = append(t.AddedModels, m)
		}
		t.Models[m.Name] = m
		for _, alias := range m.Aliases {
			t.Models[alias] = m
		}
		for _, backend := range m.Backends {
			f.addReplica(d, t, backend)
		}
	}
	for _, settings := range cfg.Models {
		m := t.Models[settings.Name]
		for _, name := range m.DegradeTo {
			m.Smaller = append(m.Smaller, t.Models[name])
		}
	}
	for _, replica := range f.replicas {
		if t.kept[replica] == nil {
			t.Removed = append(t.Removed, replica)
		}
	}
	return t
}

func (f *fleet) addReplica(d *Dispatcher, t *Topology, backend *config.Backend) {
	if t.byURL[backend.URL] != nil {
		return
	}
	replica := f.byURL[backend.URL]
	if replica != nil {
		t.kept[replica] = backend
	} else {
		replica = newReplica(d, backend, f.replicasMade)
		f.replicasMade++
		t.Added = append(t.Added, replica)
	}
	t.byURL[backend.URL] = replica
	t.Replicas = append(t.Replicas, replica)
}

// install gives each pool its replicas, classes and limits, and empties the pools that are gone.
func (f *fleet) install(t *Topology) {
	cfg, before := t.Config, f.pools
	for _, replica := range f.replicas {
		replica.pools = nil
	}
	f.config, f.pools, f.replicas, f.byURL, f.byName = cfg, nil, t.Replicas, t.byURL, map[string]*Replica{}
	names := engine.NamesIn(cfg)
	for _, m := range cfg.Models {
		p := t.Models[m.Name].pool
		f.pools = append(f.pools, p)
		p.gated, p.naming.configured = cfg.Admits, names
		p.queue.MaxLen, p.queue.MaxBytes = cfg.Limits.Queue, cfg.Limits.QueueBytes
		for _, class := range cfg.Classes {
			p.demands.Configure(class)
		}
		p.endpoints = nil
		for _, backend := range m.Backends {
			replica := t.byURL[backend.URL]
			f.byName[backend.Name] = replica
			replica.limitConcurrency(f.unknownShare)
			replica.load.SetDrained(f.drains[backend.Name].Drained)
			replica.sizeIndex()
			replica.pools = append(replica.pools, p)
			p.endpoints = append(p.endpoints, &Endpoint{Backend: backend, Replica: replica, pool: p})
		}
	}
	// A model's name on a replica depends on the other pools that share it, so this comes last.
	for _, p := range f.pools {
		p.resolveNames()
	}
	for _, p := range before {
		if t.Models[p.name] == nil || t.Models[p.name].pool != p {
			p.publish(nil)
		}
	}
}

// poolNamed returns the pool of a model, or nil.
func (f *fleet) poolNamed(model string) *pool {
	if i := slices.IndexFunc(f.pools, func(p *pool) bool { return p.name == model }); i >= 0 {
		return f.pools[i]
	}
	return nil
}

// demandNamed returns a class's demand on a model. The demand is nil if either is unknown.
func (f *fleet) demandNamed(model, class string) (*pool, *admit.Demand) {
	if p := f.poolNamed(model); p != nil {
		return p, p.demands.Named(class)
	}
	return nil, nil
}

// shareLimits splits each max_concurrency with the gateways whose load is not known.
func (f *fleet) shareLimits(gateways, known int) {
	f.unknownShare = float64(gateways-known) / float64(gateways)
	for _, replica := range f.replicas {
		replica.limitConcurrency(f.unknownShare)
	}
}

// highestClasses returns the classes of the highest priority that any team may use.
func highestClasses(cfg *config.Config) (highest []string) {
	for name, class := range cfg.Classes {
		mayUse := func(t *config.Team) bool { return slices.Contains(t.Classes, name) }
		switch {
		case len(cfg.Teams) > 0 && !slices.ContainsFunc(cfg.Teams, mayUse):
		case len(highest) == 0 || class.Priority > cfg.Classes[highest[0]].Priority:
			highest = []string{name}
		case class.Priority == cfg.Classes[highest[0]].Priority:
			highest = append(highest, name)
		}
	}
	return highest
}
