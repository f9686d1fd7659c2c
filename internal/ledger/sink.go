package ledger

import (
	"bytes"
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

// journalSink stores the journal's batches. A record that makes the writer panic would do so
// in every round and keep all later ones from the ledger, so the sink sets it aside in a file.
type journalSink struct {
	writer       *Writer
	log          *slog.Logger
	setAsidePath string

	setAside atomic.Int64 // records and outcomes, since the store was opened
	tooOld   atomic.Int64 // records that were dropped because they may have been repeats
}

func (s *journalSink) store(ctx context.Context, batch journal.Batch, outcomes []meter.Outcome) error {
	panicked, err := s.try(func() (Imported, error) { return s.writer.Store(ctx, batch, outcomes...) })
	if !panicked {
		return err
	}
	// If even an empty batch fails, no record is to blame.
	if _, err := s.try(func() (Imported, error) { return s.writer.storeJSON(ctx, nil) }); err != nil {
		return err
	}
	var lines [][]byte
	for _, encoded := range batch {
		lines = append(lines, bytes.Clone(encoded))
	}
	for _, outcome := range outcomes {
		encoded, err := journal.EncodeOutcome(outcome)
		if err != nil {
			return err
		}
		lines = append(lines, encoded)
	}
	return s.bisect(ctx, lines)
}

// try runs a write, and returns a panic as an error.
func (s *journalSink) try(write func() (Imported, error)) (panicked bool, err error) {
	var imported Imported
	if failure := supervise.Try(s.log, ingestTask, func() { imported, err = write() }); failure != nil {
		return true, failure
	}
	s.tooOld.Add(int64(imported.TooOld))
	return false, err
}

// bisect stores lines by halves, until it has singled out those that panic.
func (s *journalSink) bisect(ctx context.Context, lines [][]byte) error {
	panicked, err := s.try(func() (Imported, error) { return s.writer.storeJSON(ctx, lines) })
	if !panicked {
		return err
	}
	if len(lines) <= 1 {
		err := datadir.Append(s.setAsidePath, append(bytes.Join(lines, nil), '\n'))
		if err == nil {
			s.setAside.Add(int64(len(lines)))
		}
		return err
	}
	half := len(lines) / 2
	if err := s.bisect(ctx, lines[:half]); err != nil {
		return err
	}
	return s.bisect(ctx, lines[half:])
}
