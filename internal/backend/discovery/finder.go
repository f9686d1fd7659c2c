// Package discovery turns the DNS names in a configuration into the replicas and
// the exporters that they stand for.
//
// A replica is an address. Its name and settings follow from the configuration
// and that address alone, so gateways that share nothing still agree on them.
// An answer that a name has no addresses removes its replicas. A lookup that gets
// no answer changes nothing.
package discovery

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	// lookupTimeout bounds a round's lookups of names, and then again its lookups of pods.
	lookupTimeout = 3 * time.Second
	lookupsAtOnce = 16
	// podMemory is how long an address is taken to be the same pod's.
	podMemory = time.Minute
)

// Finder remembers the last answers. Its zero value has none. Only Describe may
// be called while another method runs.
type Finder struct {
	answers atomic.Pointer[map[string]answer] // by name
	pods    map[netip.Addr]knownPod
}

type answer struct {
	addresses []netip.Addr // sorted
	at        time.Time    // zero if the name has never been answered
	err       error        // set if a later lookup failed
}

type knownPod struct {
	pod
	asked time.Time
}

// Resolve asks for every name in a configuration, and reports whether Expand would now give something new.
func (f *Finder) Resolve(ctx context.Context, cfg *config.Config, log *slog.Logger) (changed bool) {
	dns := newResolver(cfg.DNS.Server)
	changed = f.lookUpNames(ctx, dns, namesIn(cfg), log)
	return f.lookUpPods(ctx, dns, f.sampledAddresses(cfg)) || changed
}

func (f *Finder) last() map[string]answer {
	if answers := f.answers.Load(); answers != nil {
		return *answers
	}
	return nil
}

func (f *Finder) lookUpNames(ctx context.Context, dns resolver, names []string, log *slog.Logger) (changed bool) {
	before, answers := f.last(), map[string]answer{}
	for i, got := range askAll(ctx, names, dns.addresses) {
		name := names[i]
		known := before[name]
		switch {
		case errors.Is(ctx.Err(), context.Canceled):
		case got.err != nil:
			if known.err == nil {
				log.Warn("can't look up a name, so its last answer stands", "name", name, "addresses", len(known.addresses), "problem", got.err)
			}
			known.err = got.err
		default:
			differs := !slices.Equal(known.addresses, got.value)
			if differs || known.err != nil || known.at.IsZero() {
				log.Info("looked up a name", "name", name, "addresses", len(got.value), "before", len(known.addresses))
			}
			known, changed = answer{addresses: got.value, at: time.Now().UTC()}, changed || differs
		}
		answers[name] = known
	}
	f.answers.Store(&answers)
	return changed
}

// lookUpPods asks only about addresses that are new, or were last asked about long ago.
func (f *Finder) lookUpPods(ctx context.Context, dns resolver, addresses []netip.Addr) (changed bool) {
	pods := make(map[netip.Addr]knownPod, len(addresses))
	var due []netip.Addr
	for _, ip := range addresses {
		pods[ip] = f.pods[ip]
		if time.Since(pods[ip].asked) > podMemory {
			due = append(due, ip)
		}
	}
	for i, got := range askAll(ctx, due, dns.pod) {
		if got.err == nil {
			changed = changed || got.value != pods[due[i]].pod
			pods[due[i]] = knownPod{got.value, time.Now()}
		}
	}
	f.pods = pods
	return changed
}

type result[T any] struct {
	value T
	err   error
}

func askAll[Q, T any](ctx context.Context, questions []Q, ask func(context.Context, Q) (T, error)) []result[T] {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	results := make([]result[T], len(questions))
	var asking errgroup.Group
	var relay supervise.Relay
	asking.SetLimit(lookupsAtOnce)
	for i, question := range questions {
		asking.Go(func() error {
			defer relay.Catch()
			results[i].value, results[i].err = ask(ctx, question)
			return nil
		})
	}
	_ = asking.Wait() // each result has its own error
	relay.Raise()
	return results
}

func namesIn(cfg *config.Config) []string {
	names := map[string]bool{}
	for _, m := range cfg.Models {
		for _, b := range m.Entries() {
			if b.Discover {
				names[b.URL.Hostname()] = true
			}
			if b.GPU != nil && b.GPU.Discover {
				names[exporterURL(b.GPU).Hostname()] = true
			}
		}
	}
	return slices.Collect(maps.Keys(names))
}

// sampledAddresses returns those of the discovered replicas that have an exporter.
func (f *Finder) sampledAddresses(cfg *config.Config) (addresses []netip.Addr) {
	for _, m := range cfg.Models {
		for _, b := range m.Discovered {
			if b.GPU != nil && b.GPU.DCGM != "" {
				addresses = append(addresses, f.last()[b.URL.Hostname()].addresses...)
			}
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// Describe returns the state of each name, in their order.
func (f *Finder) Describe() []status.Lookup {
	answers, described := f.last(), []status.Lookup{}
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		known := answers[name]
		lookup := status.Lookup{Name: name, Addresses: len(known.addresses), Answered: known.at}
		if known.err != nil {
			lookup.Problem = known.err.Error()
		}
		described = append(described, lookup)
	}
	return described
}
