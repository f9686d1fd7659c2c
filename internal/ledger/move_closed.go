package ledger

import (
	"context"
	"encoding/json"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// moveMark is what a target knows of one source.
type moveMark struct {
	Horizon int64 `json:"horizon"` // the later of the two ledgers', at the first attempt
	Summed  bool  `json:"summed"`  // the target has the sums from before it
	Shelved bool  `json:"shelved"` // and has had the shelves
}

// Among the shelves, a SQLite ledger has its id, and a target has a mark for each such id.
const identityKind, moveKind = "identity", "imported_ledger"

func (m *mover) saveMark(ctx context.Context, tx *txn) error {
	text, _ := json.Marshal(m.mark) // it always encodes
	_, err := tx.ExecContext(ctx, putOnShelf, moveKind, m.id, string(text))
	return err
}

func (m *mover) loadMark(ctx context.Context, tx *txn) (found bool, err error) {
	texts, err := column[[]byte](ctx, tx, `SELECT json FROM shelves WHERE kind = $1 AND id = $2`, moveKind, m.id)
	if err != nil || len(texts) == 0 {
		return false, err
	}
	return true, json.Unmarshal(texts[0], &m.mark)
}

// identify names the source by what its copies and backups share with it.
func (m *mover) identify(ctx context.Context) error {
	return m.from.QueryRowContext(ctx, `SELECT coalesce((SELECT json FROM shelves WHERE kind = $1), (SELECT min(tstamp) FROM goose_db_version))`,
		identityKind).Scan(&m.id)
}

func (m *mover) begin(ctx context.Context) (err error) {
	if m.history, err = loadHistory(ctx, m.from); err != nil {
		return err
	}
	if err := m.identify(ctx); err != nil {
		return err
	}
	err = transact(ctx, m.to.db, func(tx *txn) error {
		if found, err := m.loadMark(ctx, tx); found || err != nil {
			return err
		}
		h, err := loadHistory(ctx, tx)
		if err != nil {
			return err
		}
		m.mark.Horizon = max(h.Horizon, m.history.Horizon)
		if err := m.adoptEras(ctx, tx, h); err != nil {
			return err
		}
		return m.saveMark(ctx, tx)
	})
	if err != nil {
		return err
	}
	m.open = map[taskName]*run{}
	return scan(ctx, m.from, func(found cursor) error {
		return eachRun(found, func(r run) bool {
			m.open[taskName{r.last.Team, r.last.Task}] = &r
			return true
		})
	}, selectRuns+`WHERE t.start < $1 AND t.last_time >= $1`, m.mark.Horizon)
}

// adoptEras has the source's definitions apply up to the first thing that the target has counted by its own.
func (m *mover) adoptEras(ctx context.Context, tx *txn, h *history) error {
	end, err := m.history.afterLastRecord(ctx, m.from)
	if err != nil {
		return err
	}
	first, err := sumsTable.nextInUse(ctx, tx, bucketStart(earliest))
	if err != nil {
		return err
	}
	if first.Valid {
		end = min(end, first.Int64)
	}
	for _, e := range m.history.Eras {
		if e.Start >= end {
			break
		}
		if err := h.checkDefinition(e.Definition); err != nil {
			return err
		}
		h = h.with(span{e.Start, end}, e.Definition)
	}
	return h.save(ctx, tx)
}

// leaveOutOfOpenTask leaves in each open task only the effort of the calls that are not copied.
func (m *mover) leaveOutOfOpenTask(r *meter.Record) {
	if task := m.open[taskName{r.Team, r.Task}]; task != nil && !r.Time.After(task.last.Time) {
		e := effortOf(r)
		task.Effort.add(effort{-e.Calls, -e.Unpriced, -e.Cost, -e.Queued, -e.Took})
	}
}

// serviceCut is the time up to which service is copied and not counted again.
// It goes by a call's end, so it is past that of the calls before the horizon.
func (m *mover) serviceCut() int64 {
	if m.mark.Horizon == earliest || m.mark.Summed {
		return earliest
	}
	return ceilTo(m.mark.Horizon+int64(time.Hour), minuteWidth)
}

// copyClosedPeriod brings what the source knows of the calls before the horizon.
func (m *mover) copyClosedPeriod(ctx context.Context) error {
	horizon := m.mark.Horizon
	if horizon == earliest {
		return nil
	}
	err := transact(ctx, m.to.db, func(tx *txn) error {
		if _, err := m.loadMark(ctx, tx); err != nil || m.mark.Summed {
			return err
		}
		h, err := loadHistory(ctx, tx)
		if err != nil {
			return err
		}
		// The bucket that the horizon falls in comes whole, less the calls that were copied.
		cut, tasks := ceilTo(horizon, bucketWidth), newTaskTally(tx, h, sumsTally{})
		for name, task := range m.open {
			news := tasks.about(name, task.start())
			news.calls = append(news.calls, *task)
		}
		for _, step := range []func() error{
			func() error { return m.copySlots(ctx, tx, sumsTable, cut) },
			func() error { return m.copySlots(ctx, tx, serviceTable, m.serviceCut()) },
			func() error {
				return eachShare(ctx, m.from, span{horizon, cut}, func(r *meter.Record, s Sums) { tasks.sums.add(r, s.negated()) })
			},
			func() error { return tasks.write(ctx) },
			func() error { return tasks.sums.write(ctx, tx) },
			func() error {
				// These sums come without their records' ids, so a record of their time can no longer be told from a repeat.
				_, err := tx.ExecContext(ctx, `DELETE FROM timelines WHERE kind = $1 AND start < $2`, removals.kind, horizon)
				return err
			},
			func() error { return closeBefore(ctx, tx, h, horizon) },
		} {
			if err := step(); err != nil {
				return err
			}
		}
		m.mark.Summed = true
		return m.saveMark(ctx, tx)
	})
	if err != nil {
		return err
	}
	return m.to.fold(ctx)
}

// closeBefore moves the target's horizon up, unless that would hide records of its own.
func closeBefore(ctx context.Context, tx *txn, h *history, horizon int64) error {
	earlier, err := column[int](ctx, tx, `SELECT 1 FROM records WHERE time >= $1 AND time < $2 LIMIT 1`, h.Horizon, horizon)
	if err != nil || len(earlier) > 0 {
		return err
	}
	h.Horizon = max(h.Horizon, horizon)
	return h.save(ctx, tx)
}

// copySlots copies whole days as they are, and the rest up to cut as loose rows of their editions.
func (m *mover) copySlots(ctx context.Context, tx *txn, t slotTable, cut int64) error {
	read := func(found cursor) ([]any, error) {
		var width, start int64
		var p packed
		err := found.Scan(&width, &start, &p.main, &p.detail)
		return p.row(width, start), err
	}
	return inBatches(ctx, m.from, `SELECT width, start, main, detail FROM `+t.name+` WHERE start < $1
		UNION ALL SELECT width - width % $4, start, main, detail FROM `+t.name+` WHERE width % $4 IN (0, $2) AND start >= $1 AND start < $3`,
		read, func(rows [][]any) error { return t.insert(ctx, tx, rows) }, floorTo(cut, t.widths[len(t.widths)-1]), t.widths[0], cut, editionStep)
}
