package server

import (
	"context"
	"errors"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

// openStores fails for a store that is set up wrongly, but not for one that is out of reach.
func (s *Server) openStores(cfg *config.Config) (err error) {
	if cfg.Redis != nil {
		if s.redis, err = redislink.Open(cfg.Redis, s.log); err != nil {
			return err
		}
	}
	if err = s.openLedger(cfg); err != nil {
		s.redis.Close()
	}
	return err
}

// openLedger opens the ledger, unless the configuration is at odds with it.
func (s *Server) openLedger(cfg *config.Config) (err error) {
	if s.store, err = (ledger.Location{DataDir: cfg.DataDir, URL: cfg.Ledger}).Open(s.log); err != nil {
		return err
	}
	if err := s.checkDefinition(cfg); err != nil {
		flush, cancel := context.WithTimeout(context.Background(), flushWait)
		defer cancel()
		return errors.Join(err, s.store.Close(flush))
	}
	return nil
}
