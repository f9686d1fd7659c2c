// Package ledger keeps cost records, and reads them back.
//
// A request only appends to the journal. A background loop moves the journal
// into SQLite or PostgreSQL in batches, together with the sums that reports read,
// so a slow or absent database builds a backlog and delays nobody. The price is
// that a record becomes readable a moment after its request has ended.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	// ingestInterval trades how soon a record can be read against how many
	// share the cost of a commit and of updating their sums.
	ingestInterval = 500 * time.Millisecond

	// writerPatience is short because the loop soon tries again.
	writerPatience = 250 * time.Millisecond

	// closeGrace is what Close allows for syncing the journal once its context
	// has ended.
	closeGrace = 2 * time.Second

	ingestTask = "ledger writer"
)

// Store is a gateway's journal and ledger. It is safe for concurrent use.
type Store struct {
	lock    *flock.Flock
	journal *meter.Journal
	writer  *writer
	reader  *Reader
	log     *slog.Logger
	site    site

	foundMark, keepsMark bool // see note_mark.go; Open sets both

	kv        *kv.Store
	kvDB      *sqldb.DB
	unshelved unshelved
	spill     spill
	hours     unstoredHours
	retention retention
	spending  spendingWatch
	setAside  atomic.Int64  // records and outcomes, since Open
	tooOld    atomic.Int64  // records that could not be told from repeats
	hurry     chan struct{} // asks run not to wait for its next turn

	stop     func()             // asks run to drain once more and shut down
	abort    context.CancelFunc // makes it give up on the ledger
	done     chan struct{}
	closeErr error // set before done is closed

	mu        sync.Mutex
	ingestErr error
	foldErr   error
	spillErr  error
	pruneErr  error
	noteErr   error
}

// Open opens a store whose ledger is in dataDir, as [Location.Open] does.
func Open(dataDir string, log *slog.Logger) (*Store, error) {
	return Location{DataDir: dataDir}.Open(log)
}

// Open claims the data directory, making it if need be, and starts to move its
// journal into the ledger. A ledger that can't be written just now is no error.
func (l Location) Open(log *slog.Logger) (_ *Store, err error) {
	s := &Store{log: log, done: make(chan struct{}), hurry: make(chan struct{}, 1)}
	if s.site, err = l.site(); err != nil {
		return nil, err
	}
	dataDir := l.DataDir
	if err := os.MkdirAll(dataDir, 0o750); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	if s.lock, err = lockDataDir(dataDir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.release())
		}
	}()

	ctx, abort := context.WithCancel(context.Background())
	s.abort = abort
	db, err := s.site.openWriter(writerPatience)
	if err != nil {
		return nil, s.site.failure(err)
	}
	s.writer = &writer{db: db}
	if s.ingestErr = s.writer.prepare(ctx); isPermanent(s.ingestErr) {
		return nil, s.site.failure(s.ingestErr)
	}
	if s.reader, err = s.site.newReader(); err != nil {
		return nil, err
	}
	source := sqldb.SQLite(dataDir)
	if s.Shared() {
		if source, err = sqldb.PostgreSQL(l.URL); err != nil {
			return nil, err
		}
	}
	if s.kvDB, err = source.OpenWriter(writerPatience); err != nil {
		return nil, err
	}
	s.kv = kv.NewStore(s.reader.db)
	if before := s.site.signpost(); before != "" && !s.Shared() {
		log.Warn("the ledger is now SQLite, and what is in PostgreSQL stays there", "was", before)
	} else if before == "" && s.Shared() && s.site.hasSQLite() {
		log.Warn("the ledger is now PostgreSQL; to bring what SQLite has, run sluice import ledger", "data_dir", dataDir)
	}
	if err := s.site.putSignpost(); err != nil {
		log.Warn("can't note in the data directory where its ledger is", "error", err)
	}
	s.spill.path = filepath.Join(dataDir, spillName)
	if s.unshelved.entries, err = s.spill.load(); err != nil {
		return nil, fmt.Errorf("take up the audit log's last entries: %w", err)
	}
	if s.journal, err = meter.OpenJournal(filepath.Join(dataDir, journalName), log); err != nil {
		return nil, err
	}
	s.readMark()
	if err := s.takeUpCheckpoint(); err != nil {
		log.Warn("teams' spending is known only once the ledger can be read", "error", err)
	}
	if err := s.hours.takeUp(dataDir); err != nil {
		log.Warn("the replicas' hours that the last run left are lost", "error", err)
	}
	if err := s.putMark(); err != nil {
		log.Warn("can't mark the data directory, so the next start will need its ledger", "error", err)
	}

	running, stop := context.WithCancel(context.Background())
	s.stop = stop
	go s.run(ctx, running)
	return s, nil
}

// Append journals a record and keeps no reference to it. It never fails: what
// goes wrong shows in [Store.Health] and in the log.
func (s *Store) Append(r *meter.Record) { s.journal.Append(r) }

// Shared reports whether other gateways may write to the same ledger.
func (s *Store) Shared() bool { return s.site.server != nil }

// Reader returns the store's reader, which closes with it.
func (s *Store) Reader() *Reader { return s.reader }

// Close moves the journal into the ledger and releases the data directory.
// What the ledger refuses, or has not taken when ctx ends, stays in the journal
// for the next start; that is no error.
func (s *Store) Close(ctx context.Context) error {
	s.stop()
	select {
	case <-s.done:
		return s.closeErr
	case <-ctx.Done():
	}
	s.abort()
	select {
	case <-s.done:
		return s.closeErr
	case <-time.After(closeGrace):
		return fmt.Errorf("close the ledger: the disk has stalled with %d records in memory: %w", s.Health().Held, ctx.Err())
	}
}

// run ingests until running ends, and once more. The end of ctx cuts a turn short.
func (s *Store) run(ctx, running context.Context) {
	defer close(s.done)
	// The watch has its own goroutine, so that a stalled disk can't silence it.
	var watching sync.WaitGroup
	watching.Go(func() { supervise.Run(running, s.log, "ledger alarms", func() { s.watch(running) }) })

	tick := time.NewTicker(ingestInterval)
	defer tick.Stop()
	supervise.Run(running, s.log, ingestTask, func() {
		for running.Err() == nil {
			s.ingest(ctx, false)
			select {
			case <-tick.C:
			case <-s.hurry:
			case <-running.Done():
			}
		}
	})
	_ = supervise.Try(s.log, ingestTask, func() { s.ingest(ctx, true) }) // the journal keeps what this leaves
	watching.Wait()

	err := s.journal.Close()
	if backlog := s.journal.Health().Backlog; backlog > 0 {
		s.log.Warn("records stay in the journal until the next start", "backlog", backlog)
	}
	s.closeErr = errors.Join(err, s.hours.leave(s.site.dataDir, s.keepsMark), s.release())
}

func (s *Store) ingest(ctx context.Context, closing bool) {
	if s.Shared() {
		var done func()
		ctx, done = s.site.server.watch(ctx, s.writer.db.DB)
		defer done()
	}
	var foldErr, spillErr, pruneErr, noteErr error
	err := s.writer.prepare(ctx)
	if err == nil {
		err = s.unshelved.flush(func(changes map[shelfKey]string, entries []audit.Entry) error {
			if pending := s.kv.Pending(); len(pending) > 0 {
				if err := s.kvDB.WriteOutOfTurn(ctx, func(tx *sqldb.Tx) error { return pending.Write(ctx, tx) }); err != nil {
					return err
				}
				s.kv.Committed(pending)
			}
			if len(changes)+len(entries) == 0 {
				return nil
			}
			return s.writer.shelve(ctx, changes, entries)
		})
	}
	if err == nil {
		s.spill.clear()
		err = s.journal.Drain(s.sink(ctx))
	} else {
		waiting, _ := s.unshelved.unstoredEntries()
		spillErr = s.spill.keep(waiting)
	}
	if err == nil {
		noteErr = s.keepCheckpoint(ctx, closing)
		if foldErr = s.writer.fold(ctx); isBusy(foldErr) {
			foldErr = nil // an import has the ledger, and the next turn will do
		}
		s.hours.flush(ctx, s.writer.db, s.Shared())
		pruneErr = s.retention.prune(ctx, s.writer.db, time.Now())
	}
	if s.Shared() && ctx.Err() != nil {
		err, foldErr, pruneErr, noteErr = cmp.Or(s.site.server.absence(), err), nil, nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ingestErr, s.foldErr, s.spillErr, s.pruneErr, s.noteErr = err, foldErr, spillErr, pruneErr, noteErr
}

// release closes whatever of the database has been opened, and then unlocks.
func (s *Store) release() (err error) {
	s.abort()
	if s.reader != nil {
		err = s.reader.Close()
	}
	if s.kvDB != nil {
		err = errors.Join(err, s.kvDB.Close())
	}
	if s.writer != nil {
		err = errors.Join(err, s.writer.db.Close())
	}
	return errors.Join(err, s.lock.Unlock())
}

// KV returns the gateway's access to the kv tables.
func (s *Store) KV() *kv.Store { return s.kv }

// Flush waits until the ledger has every kv change and audit entry made so far.
func (s *Store) Flush(ctx context.Context) error { return s.Settle(ctx) }

// DB returns the reader's connections.
func (r *Reader) DB() sqldb.Querier { return r.db }
