package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	listTimeout = 3 * time.Second
	// Backends are asked often until each has answered, and then now and again.
	askSilentEvery = time.Second
	askAllEvery    = 10 * time.Second
)

// Backends makes a configuration from the models that some backends list.
// A backend that is not up yet joins when it is; one that goes down keeps its
// models, so that clients are told that it is down and not that they are gone.
type Backends struct {
	URLs      []config.URL
	Overrides config.Overrides

	mu       sync.Mutex
	listings map[config.URL]listing
}

type listing struct {
	models []string
	err    error // why there are none
}

// Load asks the backends for their models, and makes a pool for each model.
func (b *Backends) Load() (*config.Config, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ask(context.Background())
	pools := map[string][]config.URL{}
	var warnings []string
	for _, url := range b.URLs {
		listed := b.listings[url]
		for _, model := range listed.models {
			if !slices.Contains(pools[model], url) {
				pools[model] = append(pools[model], url)
			}
		}
		if refused, ok := errors.AsType[*engine.StatusError](listed.err); ok && refused.WantsKey() {
			warnings = append(warnings, fmt.Sprintf("%s asks for a key, which --backend can't give; use --config, with an api_key", url))
		} else if listed.err != nil {
			warnings = append(warnings, fmt.Sprintf("%s has listed no models (%v); it joins when it does", url, listed.err))
		}
	}
	cfg, err := config.ForBackends(pools, b.Overrides)
	if err != nil {
		return nil, err
	}
	cfg.Warnings = append(cfg.Warnings, warnings...)
	return cfg, nil
}

// Changed waits until a backend lists different models. It reports false if ctx ends first.
func (b *Backends) Changed(ctx context.Context) bool {
	for wait := askSilentEvery; clock.Sleep(ctx, wait); {
		var changed bool
		changed, wait = b.poll(ctx)
		if changed {
			return true
		}
	}
	return false
}

// poll asks the backends, and says how long to wait before asking again.
func (b *Backends) poll(ctx context.Context) (changed bool, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed = b.ask(ctx)
	if slices.ContainsFunc(b.URLs, func(url config.URL) bool { return len(b.listings[url].models) == 0 }) {
		return changed, askSilentEvery
	}
	return changed, askAllEvery
}

// ask lists every backend's models, and reports whether any list is new.
func (b *Backends) ask(ctx context.Context) (changed bool) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	answers := make([]listing, len(b.URLs))
	var asking sync.WaitGroup
	var relay supervise.Relay
	for i, url := range b.URLs {
		asking.Go(func() {
			defer relay.Catch()
			client := upstream.NewClient(url, nil)
			defer client.Close()
			catalog, err := engine.List(ctx, client, "")
			answers[i] = listing{catalog.IDs(), err}
		})
	}
	asking.Wait()
	relay.Raise()

	if b.listings == nil {
		b.listings = map[config.URL]listing{}
	}
	for i, url := range b.URLs {
		if known := b.listings[url]; answers[i].err == nil || len(known.models) == 0 {
			changed = changed || !slices.Equal(known.models, answers[i].models)
			b.listings[url] = answers[i]
		}
	}
	return changed
}
