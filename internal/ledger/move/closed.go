package move

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

var (
	// identity has a SQLite ledger's random id, which its copies and backups share.
	identity = kv.NewTable[json.RawMessage]("identity")
	// marks has a target's mark for each source, under the JSON of the source's id.
	marks = kv.NewTable[mark]("imported_ledger")
)

// mark is how far one source has been moved. Its JSON is a stored format.
type mark struct {
	Horizon    int64 `json:"horizon"` // the later of the two ledgers' horizons, at the first attempt
	CopiedSums bool  `json:"summed"`  // the target has the sums from before the horizon
	CopiedKV   bool  `json:"shelved"`
}

// serviceCut returns the time up to which the table service is copied, and not counted from records.
// That table goes by the end of a call, so the cut lies past the ends of the calls before the horizon.
func (m mark) serviceCut() int64 {
	if m.Horizon == sqldb.Earliest || m.CopiedSums {
		return sqldb.Earliest
	}
	return sqldb.Ceil(m.Horizon+int64(time.Hour), rollup.MinuteWidth)
}

// begin reads the target's mark for the source, or makes one at the first attempt.
func (m *mover) begin(ctx context.Context) error {
	id, found, err := identity.Get(ctx, m.source, "")
	if err != nil {
		return err
	}
	if !found {
		return errors.New("it has no identity, so a repeated import could not be recognised")
	}
	m.sourceID = string(id)
	err = m.target.Write(ctx, func(tx *sqldb.Tx) error {
		m.mark, found, err = marks.Get(ctx, tx, m.sourceID)
		if found || err != nil {
			return err
		}
		if m.mark.Horizon, err = mergeHistory(ctx, m.source, tx); err != nil {
			return err
		}
		return marks.Write(ctx, tx, m.sourceID, m.mark)
	})
	if err != nil {
		return err
	}
	m.open, err = ledger.ReadOpenTasks(ctx, m.source, m.mark.Horizon)
	return err
}

// mergeHistory makes the source's definitions apply in the target, up to the first call
// that the target has counted by its own. It returns the later of their horizons.
func mergeHistory(ctx context.Context, source, target *sqldb.Tx) (horizon int64, err error) {
	offered, err := history.Load(ctx, source)
	if err != nil {
		return 0, err
	}
	merged, err := history.Load(ctx, target)
	if err != nil {
		return 0, err
	}
	end, err := offered.AfterLastRecord(ctx, source)
	if err != nil {
		return 0, err
	}
	counted, err := rollup.Extent(ctx, target)
	if err != nil {
		return 0, err
	}
	if !counted.Empty() {
		end = min(end, counted.From)
	}
	for _, era := range offered.Eras {
		if era.Start >= end {
			break
		}
		if err := merged.Check(era.Definition); err != nil {
			return 0, err
		}
		merged = merged.With(sqldb.Span{From: era.Start, To: end}, era.Definition)
	}
	return max(merged.Horizon, offered.Horizon), merged.Save(ctx, target)
}

// copyClosedPeriod copies what the source knows of the calls before the horizon, unless that has been done.
func (m *mover) copyClosedPeriod(ctx context.Context) error {
	if m.mark.Horizon == sqldb.Earliest {
		return nil
	}
	err := m.target.Write(ctx, func(tx *sqldb.Tx) (err error) {
		// The mark is read again, since another move of the same source may have got here first.
		m.mark, _, err = marks.Get(ctx, tx, m.sourceID)
		if err != nil || m.mark.CopiedSums {
			return err
		}
		if err := m.copySums(ctx, tx); err != nil {
			return err
		}
		m.mark.CopiedSums = true
		return marks.Write(ctx, tx, m.sourceID, m.mark)
	})
	if err != nil {
		return err
	}
	return rollup.Compact(ctx, m.target)
}

func (m *mover) copySums(ctx context.Context, tx *sqldb.Tx) error {
	h, err := history.Load(ctx, tx)
	if err != nil {
		return err
	}
	// The bucket that the horizon falls in is copied whole.
	horizon := m.mark.Horizon
	cut := sqldb.Ceil(horizon, rollup.BucketWidth)
	if err := rollup.CopyBefore(ctx, m.source, tx, cut, m.mark.serviceCut()); err != nil {
		return err
	}
	if err := m.open.CarryOver(ctx, tx, h, cut); err != nil {
		return err
	}
	// These sums come without their records' ids, so a record of their time can no longer be told from a repeat.
	if _, err := tx.ExecContext(ctx, `DELETE FROM timelines WHERE kind = $1 AND start < $2`, ledger.RemovalKind, horizon); err != nil {
		return err
	}
	// The target's horizon moves up too, unless that would hide records of its own.
	own, err := sqldb.Column[int](ctx, tx, `SELECT 1 FROM records WHERE time >= $1 AND time < $2 LIMIT 1`, h.Horizon, horizon)
	if err != nil || len(own) > 0 {
		return err
	}
	h.Horizon = max(h.Horizon, horizon)
	return h.Save(ctx, tx)
}
