package server

import (
	"context"
	"errors"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

// checkDefinition refuses new rules under an old version. A ledger that can't
// be read just now keeps no gateway from serving.
func (s *Server) checkDefinition(next *config.Config) error {
	if running := s.Config().Qualified; running.Version == next.Qualified.Version && running != next.Qualified {
		return &ledger.ReusedVersionError{Version: running.Version}
	}
	err := s.store.Reader().CheckDefinition(context.Background(), next.Qualified)
	if _, reused := errors.AsType[*ledger.ReusedVersionError](err); reused {
		return err
	}
	return nil
}

// openStore opens the ledger, unless the configuration is at odds with it.
func (s *Server) openStore(cfg *config.Config) (err error) {
	if s.store, err = ledger.Open(cfg.DataDir, s.log); err != nil {
		return err
	}
	if err := s.checkDefinition(cfg); err != nil {
		flush, cancel := context.WithTimeout(context.Background(), flushWait)
		defer cancel()
		return errors.Join(err, s.store.Close(flush))
	}
	return nil
}
