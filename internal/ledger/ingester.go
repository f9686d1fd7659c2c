package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger/auditlog"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/spending"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

const (
	// ingestInterval trades how soon a record can be read against how many
	// share the cost of a commit and of updating their sums.
	ingestInterval = 500 * time.Millisecond

	ingestTask = "ledger writer"
)

// ingester is the background loop that writes to a gateway's ledger, with the queues that it empties.
type ingester struct {
	log    *slog.Logger
	clock  clock.Clock
	dir    *datadir.Dir
	source sqldb.Source
	writer *Writer

	journal   *journal.Journal
	sink      *journalSink
	kv        *kv.Store
	audit     *auditlog.Queue
	hours     fleetdata.HourQueue
	flushes   flushWaiters
	spending  *spending.Tracker
	retention retention

	failures atomic.Pointer[failures] // of the last round
}

// failures has the error of each step of a round, or nil.
type failures struct {
	ingest, spill, checkpoint, compact, prune error
}

// openIngester opens the ledger for writing, and takes up what the last run left in the data directory.
func openIngester(dir *datadir.Dir, reader *Reader, log *slog.Logger) (_ *ingester, err error) {
	source := reader.source
	db, err := source.OpenWriter(writerLockWait)
	if err != nil {
		return nil, source.OpenError(err)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, db.Close())
		}
	}()
	in := &ingester{log: log, clock: reader.location.clock(), dir: dir, source: source, writer: &Writer{DB: db}, kv: kv.NewStore(reader.db)}
	in.sink = &journalSink{writer: in.writer, log: log, setAsidePath: dir.Path(datadir.SetAside)}
	in.flushes.wake = make(chan struct{}, 1)

	unready := in.writer.prepare(context.Background())
	if sqldb.IsPermanent(unready) {
		return nil, source.OpenError(unready)
	}
	in.failures.Store(&failures{ingest: unready})
	if in.audit, err = auditlog.OpenQueue(dir.Path(datadir.PendingAudit)); err != nil {
		return nil, fmt.Errorf("take up the audit log's last entries: %w", err)
	}
	if in.journal, err = journal.Open(dir.Path(datadir.JournalDir), log); err != nil {
		return nil, err
	}

	in.spending = &spending.Tracker{Dir: dir, Journal: in.journal, DB: reader.db, EachGroup: EachGroup, Shared: source.Shared(), Clock: in.clock, Log: log}
	if err := in.spending.Resume(); err != nil {
		log.Warn("teams' spending is known only once the ledger can be read", "error", err)
	}
	if err := in.hours.Resume(dir); err != nil {
		log.Warn("the replicas' hours that the last run left are lost", "error", err)
	}
	if err := dir.Mark(); err != nil {
		log.Warn("can't mark the data directory, so the next start will need its ledger", "error", err)
	}
	return in, nil
}

// run does rounds until running ends, and then one more. The end of ctx cuts a round short.
func (in *ingester) run(ctx, running context.Context) {
	tick := time.NewTicker(ingestInterval)
	defer tick.Stop()
	supervise.Run(running, in.log, ingestTask, func() {
		for running.Err() == nil {
			in.round(ctx, false)
			select {
			case <-tick.C:
			case <-in.flushes.wake:
			case <-running.Done():
			}
		}
	})
	_ = supervise.Try(in.log, ingestTask, func() { in.round(ctx, true) }) // the journal keeps what this leaves
}

// round writes all that waits, and then does the ledger's upkeep.
func (in *ingester) round(ctx context.Context, last bool) {
	db := in.writer.DB
	ctx, done := in.source.WhileReachable(ctx, db)
	defer done()

	var failed failures
	failed.ingest = in.writer.prepare(ctx)
	if failed.ingest == nil {
		failed.ingest = in.flush(ctx)
	}
	if failed.ingest == nil {
		failed.ingest = in.journal.Drain(func(batch journal.Batch, outcomes []meter.Outcome) error { return in.sink.store(ctx, batch, outcomes) })
	} else {
		failed.spill = in.audit.Spill()
	}
	if failed.ingest == nil {
		failed.checkpoint = in.spending.Checkpoint(ctx, last)
		// A busy ledger means that an import is using it, and the next round will do.
		if err := rollup.Compact(ctx, db); !sqldb.IsBusy(err) {
			failed.compact = err
		}
		in.hours.Flush(ctx, db, in.source.Shared())
		failed.prune = in.retention.prune(ctx, db, in.clock.Now())
	}
	if in.source.Shared() && ctx.Err() != nil {
		// The round was cut short, so the other steps' errors only repeat the reason for that.
		failed = failures{ingest: cmp.Or(in.source.Unreachable(), failed.ingest), spill: failed.spill}
	}
	in.failures.Store(&failed)
}

// flush stores the kv changes and the audit entries. Unless it has new terms to adopt, it
// does not wait for the writers' turn, so that a long import can't delay the revoking of a key.
func (in *ingester) flush(ctx context.Context) error {
	waiters := in.flushes.count()
	changes, entries := in.kv.Pending(), in.audit.Pending()
	if len(changes)+len(entries) > 0 {
		err := in.writer.DB.WriteOutOfTurn(ctx, func(tx *sqldb.Tx) error {
			if err := adoptTerms(ctx, tx, changes); err != nil {
				return err
			}
			if err := changes.Write(ctx, tx); err != nil {
				return err
			}
			return auditlog.Insert(ctx, tx, entries)
		})
		if err != nil {
			return err
		}
	}
	in.kv.Committed(changes)
	in.audit.Committed(entries)
	in.flushes.release(waiters)
	return nil
}

// close follows run. It leaves in the data directory whatever the ledger has not taken.
func (in *ingester) close() error {
	err := in.journal.Close()
	if backlog := in.journal.Health().Backlog; backlog > 0 {
		in.log.Warn("records stay in the journal until the next start", "backlog", backlog)
	}
	return errors.Join(err, in.hours.Leave(in.dir), in.writer.DB.Close())
}

// flushWaiters are the callers that wait for a flush, in the order in which they came.
type flushWaiters struct {
	wake chan struct{} // asks the ingester not to wait for its next round

	mu      sync.Mutex
	waiting []chan struct{}
}

// wait returns once a flush that began after the call has succeeded.
func (f *flushWaiters) wait(ctx context.Context) error {
	flushed := make(chan struct{})
	f.mu.Lock()
	f.waiting = append(f.waiting, flushed)
	f.mu.Unlock()
	select {
	case f.wake <- struct{}{}:
	default:
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the ledger has not stored it yet: %w", ctx.Err())
	}
}

func (f *flushWaiters) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.waiting)
}

// release ends the wait of the first n.
func (f *flushWaiters) release(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, flushed := range f.waiting[:n] {
		close(flushed)
	}
	f.waiting = f.waiting[n:]
}
