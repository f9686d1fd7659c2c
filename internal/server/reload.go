package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/status"
)

// Source is where a gateway's configuration comes from. Its methods may be called concurrently.
type Source interface {
	Load() (*config.Config, error)
	// Changed waits until Load would give something new, and reports false if ctx ends first.
	Changed(ctx context.Context) bool
}

func (s *Server) reloadOnChange(ctx context.Context) {
	for s.source.Changed(ctx) {
		_ = s.Reload() // which has logged it
	}
}

// Reload puts the source's present configuration into force, whole or not at all.
func (s *Server) Reload() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if state := s.State(); state != status.Ready {
		return fmt.Errorf("the gateway is %s", state)
	}
	next, err := s.source.Load()
	if err == nil {
		err = needsRestart(s.Config(), next)
	}
	if err != nil {
		s.reloadError.Store(new(err.Error()))
		s.log.Error("reload refused; the old configuration is still running", "error", err)
		return err
	}
	s.gateway.Load().Configure(next)
	s.adopt(next)
	s.reloadError.Store(nil)
	s.log.Info("reloaded", "models", len(next.Models), "teams", len(next.Teams))
	return nil
}

func (s *Server) adopt(cfg *config.Config) {
	s.config.Store(cfg)
	s.level.Set(cfg.Log.Level)
	for _, warning := range cfg.Warnings {
		s.log.Warn("check the configuration", "warning", warning)
	}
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

// pause waits, and reports false if ctx ends first.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
