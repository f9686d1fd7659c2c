package move

import (
	"context"
	"path/filepath"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/auditlog"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ledger/timeline"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

// copyRecords copies the records from the horizon on.
func (m *mover) copyRecords(ctx context.Context) (err error) {
	rest := sqldb.Since(m.mark.Horizon)
	if m.state.Records, err = ledger.CountRecords(ctx, m.source, rest); err != nil {
		return err
	}
	if m.state.OnlySums, err = ledger.CountRecords(ctx, m.source, sqldb.Span{From: sqldb.Earliest, To: rest.From}); err != nil {
		return err
	}
	w := ledger.Writer{DB: m.target, SkipService: func(r *meter.Record) bool { return rollup.EndOf(r) < m.mark.serviceCut() }}
	for !rest.Empty() {
		batch, err := ledger.NextBatch(ctx, m.source, rest, sqldb.BatchSize)
		if err != nil {
			return err
		}
		records, err := ledger.ReadRecords(ctx, m.source, batch)
		if err != nil {
			return err
		}
		for i := range records {
			m.open.LeaveOut(&records[i])
		}
		imported, err := w.Store(ctx, journal.BatchOf(records))
		if err != nil {
			return err
		}
		if err := rollup.Compact(ctx, m.target); err != nil {
			return err
		}
		m.state.Read += int64(len(records))
		m.state.Added += int64(imported.Added)
		m.progress(m.state)
		rest.From = batch.To
	}
	return nil
}

func (m *mover) copyOutcomes(ctx context.Context) error {
	w := ledger.Writer{DB: m.target}
	return sqldb.InBatches(ctx, m.source, sqldb.ScanJSON[meter.Outcome], func(outcomes []meter.Outcome) error {
		_, err := w.Store(ctx, journal.BatchOf(nil), outcomes...)
		return err
	}, `SELECT json FROM request_outcomes UNION ALL SELECT json FROM task_outcomes`)
}

// copyKV merges the kv tables by their rules, since an operator may have changed either ledger between two moves.
func (m *mover) copyKV(ctx context.Context) error {
	rules := append([]kv.MergeRule{identity.CopyNever(), history.MergeRule, auditlog.MergeRule, ledger.ActiveAlerts.CopyOnce()}, m.rules...)
	return m.target.Write(ctx, func(tx *sqldb.Tx) error {
		if err := kv.Merge(ctx, m.source, tx, rules, m.mark.CopiedKV); err != nil {
			return err
		}
		m.mark.CopiedKV = true
		return marks.Write(ctx, tx, m.sourceID, m.mark)
	})
}

// copyOtherTables copies the rest of what is not made from records. Where both ledgers have a row, the target's stays.
func (m *mover) copyOtherTables(ctx context.Context) error {
	if err := fleetdata.Copy(ctx, m.source, m.target); err != nil {
		return err
	}
	err := sqldb.CopyRows(ctx, m.source, m.target, 1,
		`INSERT INTO backends_reporting_hits VALUES ($1) ON CONFLICT DO NOTHING`, `SELECT backend FROM backends_reporting_hits`)
	if err != nil {
		return err
	}
	if err := auditlog.Copy(ctx, m.source, m.target); err != nil {
		return err
	}
	return timeline.CopyExcept(ctx, m.source, m.target, append([]string{ledger.RemovalKind}, fleetdata.CopiedKinds...)...)
}

// copyPending copies what a gateway had not put into the source yet, and leaves its files as they are.
func (m *mover) copyPending(ctx context.Context, dataDir string) error {
	w := ledger.Writer{DB: m.target}
	err := journal.Replay(filepath.Join(dataDir, datadir.JournalDir), func(batch journal.Batch, outcomes []meter.Outcome) error {
		imported, err := w.Store(ctx, batch, outcomes...)
		m.state.FromJournal += int64(imported.Added)
		return err
	})
	if err != nil {
		return err
	}
	entries, err := auditlog.OpenQueue(filepath.Join(dataDir, datadir.PendingAudit))
	if err != nil {
		return err
	}
	return m.target.Write(ctx, func(tx *sqldb.Tx) error {
		if err := auditlog.Insert(ctx, tx, entries.Pending()); err != nil {
			return err
		}
		return fleetdata.CopyPendingHours(ctx, dataDir, tx)
	})
}
