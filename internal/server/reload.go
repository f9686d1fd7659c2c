package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

// Source is where a gateway's configuration comes from. Its methods may be called concurrently.
type Source interface {
	Load() (*config.Config, error)
	// Changed waits until Load would give something new, and reports false if ctx ends first.
	Changed(ctx context.Context) bool
}

func (s *Server) reloadOnChange(ctx context.Context) {
	for s.source.Changed(ctx) {
		_ = s.Reload(audit.Automatic) // Reload has logged any error
	}
}

// Reload puts the source's present configuration into force, whole or not at all.
// By says who asked, for the audit log.
func (s *Server) Reload(by string) (err error) {
	// SIGHUP's handler has no supervisor of its own.
	if panicked := supervise.Try(s.log, "reload", func() { err = s.reload(by) }); panicked != nil {
		s.reloadError.Store(new(panicked.Error()))
		return panicked
	}
	return err
}

func (s *Server) reload(by string) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if state := s.State(); state != status.Ready {
		return fmt.Errorf("the gateway is %s", state)
	}
	next, err := s.source.Load()
	if err == nil {
		err = errors.Join(needsRestart(s.Config(), next), s.stores.checkDefinition(s.Config(), next))
	}
	if err == nil && by == audit.Automatic {
		err = s.Config().CheckUnattended(next)
	}
	if err != nil {
		s.reloadError.Store(new(err.Error()))
		s.log.Error("reload refused; the old configuration is still running", "error", err)
		return err
	}
	s.audit.Configure(next) // first, so that new webhooks hear of what the reload changes
	s.stores.configure(next)
	p := s.parts.Load()
	p.configure(s.discover(next))
	s.sampler.Watch(p.dispatcher.Activity())
	s.setConfig(next)
	s.reloadError.Store(nil)
	s.audit.Record(audit.Entry{Kind: audit.Reload, By: by, Text: fmt.Sprintf("The configuration was reloaded, with %s and %s.",
		english.Plural(len(next.Models), "model", ""), english.Plural(len(next.Teams), "team", ""))})
	return nil
}

func (s *Server) setConfig(cfg *config.Config) {
	s.config.Store(cfg)
	s.level.Set(cfg.Log.Level)
	for _, warning := range cfg.Warnings {
		s.log.Warn("check the configuration", "warning", warning)
	}
}

// followDNS keeps the pools in line with the names that stand for their replicas, until ctx ends.
func (s *Server) followDNS(ctx context.Context) {
	for clock.Sleep(ctx, s.Config().DNS.Interval) {
		s.rediscover(ctx)
	}
}

func (s *Server) rediscover(ctx context.Context) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if cfg := s.Config(); s.finder.Resolve(ctx, cfg, s.log) && ctx.Err() == nil {
		p := s.parts.Load()
		p.rediscover(s.finder.Expand(cfg))
		s.sampler.Follow(p.dispatcher.Activity())
	}
}

// discover returns a configuration with the replicas that its names stand for now.
func (s *Server) discover(cfg *config.Config) *config.Config {
	s.finder.Resolve(context.Background(), cfg, s.log)
	return s.finder.Expand(cfg)
}

// needsRestart returns an error if next changes something that is fixed at start.
func needsRestart(running, next *config.Config) error {
	var errs []error
	for _, setting := range []struct {
		key     string
		changed bool
	}{
		{"listen", next.Listen != running.Listen},
		{"admin.listen", next.Admin.Listen != running.Admin.Listen},
		{"data_dir", next.DataDir != running.DataDir},
		{"ledger", next.Ledger != running.Ledger},
		{"redis", !next.Redis.Equal(running.Redis)},
		{"log.format", next.Log.JSON != running.Log.JSON},
		{"tls", (next.TLS == nil) != (running.TLS == nil)},
		{"admin.tls", (next.Admin.TLS == nil) != (running.Admin.TLS == nil)},
	} {
		if setting.changed {
			errs = append(errs, fmt.Errorf("%s can't change while the gateway runs; put it back, or restart", setting.key))
		}
	}
	return errors.Join(errs...)
}
