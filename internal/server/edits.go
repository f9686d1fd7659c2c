package server

import (
	"context"
	"time"
)

const (
	editsCheckEvery = time.Second
	editsWait       = time.Second
)

// announceEdits passes imports and restatements on to the log and the webhooks, whichever process made them.
func (s *Server) announceEdits(ctx context.Context) {
	for running := true; running; {
		running = pause(ctx, editsCheckEvery)
		// A stop must not lose what is being taken, nor leave the last edit for the next start.
		taking, cancel := context.WithTimeout(context.WithoutCancel(ctx), editsWait)
		entries, err := s.store.TakeEditorsEntries(taking)
		cancel()
		if err != nil {
			s.log.Debug("imports and restatements will be announced later", "error", err)
		}
		for _, entry := range entries {
			s.recorder.webhooks.Notify(entry)
			s.recorder.logEntry(entry)
		}
	}
}
