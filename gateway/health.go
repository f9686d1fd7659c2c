package gateway

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/router"
)

const (
	lookEvery   = time.Second
	lookTimeout = 3 * time.Second
	// Looks that requests ask for are no closer together than this.
	lookGap = 100 * time.Millisecond
	// listEvery is how often a healthy backend's models are listed again. It is
	// the only check that a hosted provider gets.
	listEvery = 30 * time.Second
)

// checkup is the health checking of one replica.
type checkup struct {
	*replica
	known  engine.Catalog
	listed time.Time // zero lists the models at the next look
}

// finding is the result of one look at a replica.
type finding struct {
	result  router.Probe
	problem string
	catalog *engine.Catalog // if the models were listed
}

// startHealthChecks has a first look at a replica, and goes on looking in the
// background until the replica is stopped or the gateway's life ends.
func (g *Gateway) startHealthChecks(r *replica) {
	ctx, cancel := context.WithCancel(g.life)
	r.stop = cancel
	c := &checkup{replica: r}
	_ = supervise.Try(g.log, "health checks", func() { g.check(ctx, c, true) }) // the next look makes up for it
	g.background(ctx, "engine metrics", func(ctx context.Context) { g.scrape(ctx, r) })
	g.workers.Go(func() {
		defer r.client.Close()
		supervise.Run(ctx, g.log, "health checks", func() {
			for c.rest(ctx) {
				g.check(ctx, c, false)
				r.client.CloseExpired()
			}
		})
	})
	g.startSaltTrials(ctx, r)
}

// rest waits until the next look is due, and reports whether there is to be one.
func (c *checkup) rest(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-time.After(lookGap):
	}
	select {
	case <-ctx.Done():
	case <-time.After(lookEvery - lookGap):
	case <-c.lookSoon:
		c.listed = time.Time{}
	}
	return ctx.Err() == nil
}

func (g *Gateway) check(ctx context.Context, c *checkup, first bool) {
	found := c.look(ctx)
	if ctx.Err() != nil {
		return
	}
	wasUp, isUp := g.dispatcher.checked(c.replica, found)
	g.shelveReporting(c.replica)
	g.shelveOtherModels(c.replica)
	if g.dispatcher.lacksAModel(c.replica) {
		c.listed = time.Time{} // it can be loaded at any time
	}
	switch {
	case isUp && !wasUp:
		g.log.Info("backend is up", "backend", c.name(), "engine", engine.KindOf(c.settings.Load().Engine, c.known).Name)
	case !isUp && (wasUp || first):
		g.log.Warn("backend is down", "backend", c.name(), "problem", found.problem)
	}
}

func (c *checkup) look(ctx context.Context) finding {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	backend := c.settings.Load()
	var found finding
	kind := engine.KindOf(backend.Engine, c.known)
	if time.Since(c.listed) > listEvery || kind.HealthPath == "" && !kind.Hosted {
		catalog, err := engine.List(ctx, c.client, backend.APIKey)
		if !engine.Alive(err) {
			return c.unwell(err)
		}
		if err != nil {
			catalog, found.problem = c.known, err.Error()
			if backend.Engine == "" && !backend.URL.TLS && len(catalog.Models) == 0 && c.listed.IsZero() {
				catalog.Kind = cmp.Or(engine.Recognise(ctx, c.client, backend.APIKey), catalog.Kind)
			}
		}
		c.known, c.listed, found.catalog = catalog, time.Now(), &catalog
		kind = engine.KindOf(backend.Engine, catalog)
	}
	if kind.HealthPath != "" {
		if err := kind.Health(ctx, c.client, backend.APIKey); !engine.Alive(err) {
			return c.unwell(err)
		}
	}
	return found
}

func (c *checkup) unwell(err error) finding {
	c.listed = time.Time{} // it may come back as something else
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, net.ErrClosed) {
		return finding{result: router.ProbeSilent, problem: "it does not answer health checks within " + lookTimeout.String()}
	}
	return finding{result: router.ProbeDead, problem: err.Error()}
}

// checked takes in a look at a replica.
func (d *dispatcher) checked(r *replica, found finding) (wasUp, isUp bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	wasUp = r.load.Up()
	switch {
	case found.result == router.ProbeDead:
		r.load.Probed(found.result)
		r.forgetLocked()
	case r.metrics.Asleep: // it passes its health checks, and stays out until its metrics say that it is awake
	default:
		if r.load.Probed(found.result); wasUp && !r.load.Up() {
			r.forgetAbilitiesLocked() // it may come back as something else
		}
	}
	if !wasUp && r.load.Up() {
		nudge(r.scrapeSoon)
	}
	if found.catalog != nil || found.result != router.ProbeAlive {
		r.problem = found.problem
	}
	if found.catalog != nil && !found.catalog.Equal(r.catalog) {
		d.relistLocked(r, *found.catalog)
	}
	now := time.Now()
	r.expireRefusalLocked(now)
	d.changedLocked(r, now)
	return wasUp, r.load.Up()
}

// relistLocked takes in a list of models that has changed.
func (d *dispatcher) relistLocked(r *replica, catalog engine.Catalog) {
	if catalog.Replaces(r.catalog) {
		r.forgetLocked()
		nudge(r.scrapeSoon)
	}
	r.catalog = catalog
	for _, p := range r.pools {
		p.nameMembersLocked()
		d.dismissLocked(p, time.Now(), func(t *ticket) bool { return !t.worthWaitingLocked() })
	}
}
