package ledger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/meter"
)

// setAsideName is the file of the records and outcomes that made the writer panic.
const setAsideName = "set-aside.jsonl"

func (s *Store) setAsidePath() string { return filepath.Join(s.site.dataDir, setAsideName) }

// sink stores the journal's batches. A record that makes the writer panic would
// do so at every turn, and keep all later ones from the ledger, so it is set aside.
func (s *Store) sink(ctx context.Context) meter.Sink {
	return func(batch recordBatch, outcomes []meter.Outcome) (err error) {
		var took Imported
		defer func() { s.tooOld.Add(int64(took.TooOld)) }()
		if supervise.Try(s.log, ingestTask, func() { took, err = s.writer.store(ctx, batch, outcomes...) }) == nil {
			return err
		}
		// If even an empty batch fails, no record is to blame.
		if panicked := supervise.Try(s.log, ingestTask, func() { err = took.store(ctx, s.writer, nil) }); panicked != nil || err != nil {
			return cmp.Or(panicked, err)
		}
		var lines [][]byte
		for _, encoded := range batch {
			lines = append(lines, bytes.Clone(encoded))
		}
		for _, outcome := range outcomes {
			encoded, err := outcome.AsJournalJSON()
			if err != nil {
				return err
			}
			lines = append(lines, encoded)
		}
		return s.sift(ctx, &took, lines)
	}
}

// sift stores lines by halves, until it has singled out those that panic.
func (s *Store) sift(ctx context.Context, took *Imported, lines [][]byte) (err error) {
	if supervise.Try(s.log, ingestTask, func() { err = took.store(ctx, s.writer, lines) }) == nil {
		return err
	}
	if len(lines) <= 1 {
		return s.putAside(lines)
	}
	half := len(lines) / 2
	if err := s.sift(ctx, took, lines[:half]); err != nil {
		return err
	}
	return s.sift(ctx, took, lines[half:])
}

func (s *Store) putAside(lines [][]byte) error {
	file, err := os.OpenFile(s.setAsidePath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	_, err = file.Write(append(bytes.Join(lines, []byte("\n")), '\n'))
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		s.setAside.Add(int64(len(lines)))
	}
	return err
}
