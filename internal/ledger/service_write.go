package ledger

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/slo"
	"github.com/sluice-gateway/sluice/meter"
)

// A batch of records only adds a loose row to the table service for each minute
// that it touches, whatever the number of teams. Now and then the loose rows
// are folded into a row for their minute, one for their hour and one for their
// day. No row is updated, and readers add up all that they find for a slot, so
// several writers would need no lock.
const (
	loose       = 0
	minuteWidth = int64(time.Minute)

	// foldAt trades the loose rows that each read must add up against how often a day's row is written anew.
	foldAt = 128
	// foldMost bounds a fold's memory and the time that it keeps the ledger.
	foldMost = 4 * foldAt
)

// slotWidths are those of the folded rows. Each divides the next.
var slotWidths = []int64{minuteWidth, int64(time.Hour), int64(24 * time.Hour)}

func floorTo(t, width int64) int64 { return t - (t%width+width)%width }
func ceilTo(t, width int64) int64  { return floorTo(t+width-1, width) }

// serviceTally is the service of a batch, by the start of the minute.
type serviceTally map[int64]Services

// count goes by a call's end. By its arrival, a call that timed out would never
// be seen in a window shorter than the timeout.
func (t serviceTally) count(r *meter.Record) {
	if r.Class == "" {
		return // refused before it had one
	}
	start := floorTo(nanos(r.Time.Add(r.Total)), minuteWidth)
	if t[start] == nil {
		t[start] = Services{}
	}
	t[start].Of(slo.Series{Class: r.Class, Team: r.Team}).count(r)
}

func (t serviceTally) write(ctx context.Context, tx *sql.Tx) error {
	for start, services := range t {
		if err := insertService(ctx, tx, loose, start, services); err != nil {
			return err
		}
	}
	return nil
}

func insertService(ctx context.Context, tx *sql.Tx, width, start int64, services Services) error {
	p := services.pack()
	_, err := tx.ExecContext(ctx, `INSERT INTO service (width, start, counts, times) VALUES ($1, $2, $3, $4)`, width, start, p.counts, p.times)
	return err
}

// foldService folds loose rows until few are left. Reads give the same before and after.
func (w *writer) foldService(ctx context.Context) error {
	for {
		var n int
		err := w.db.QueryRowContext(ctx, `SELECT count(*) FROM (SELECT 1 FROM service WHERE width = 0 LIMIT $1) AS few`, foldAt).Scan(&n)
		if err != nil || n < foldAt {
			return err
		}
		if err := w.foldOldest(ctx); err != nil {
			return err
		}
	}
}

func (w *writer) foldOldest(ctx context.Context) error {
	tx, err := w.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer rollback(tx)

	pieces := map[int64][]packed{}
	err = eachService(ctx, tx, func(start int64, p packed) error {
		pieces[start] = append(pieces[start], p)
		return nil
	}, `DELETE FROM service WHERE seq IN (SELECT seq FROM service WHERE width = 0 ORDER BY start LIMIT $1)
		RETURNING start, counts, times`, foldMost)
	if err != nil {
		return err
	}
	for _, width := range slotWidths {
		if pieces, err = foldInto(ctx, tx, width, pieces); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// foldInto adds pieces to the rows of one width, and returns what it has added to each.
func foldInto(ctx context.Context, tx *sql.Tx, width int64, pieces map[int64][]packed) (map[int64][]packed, error) {
	slots, added := map[int64][]packed{}, map[int64][]packed{}
	for start, more := range pieces {
		slot := floorTo(start, width)
		slots[slot] = append(slots[slot], more...)
	}
	for _, slot := range slices.Sorted(maps.Keys(slots)) {
		services := Services{}
		for _, p := range slots[slot] {
			if err := services.unpack(p); err != nil {
				return nil, err
			}
		}
		added[slot] = []packed{services.pack()}
		err := eachService(ctx, tx, func(_ int64, p packed) error { return services.unpack(p) },
			`DELETE FROM service WHERE width = $1 AND start = $2 RETURNING start, counts, times`, width, slot)
		if err != nil {
			return nil, err
		}
		if err := insertService(ctx, tx, width, slot, services); err != nil {
			return nil, err
		}
	}
	return added, nil
}
