package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/internal/slo"
)

// ServiceQuery selects calls by when they ended, in whole minutes: From is
// rounded down, and To up.
type ServiceQuery struct {
	From, To time.Time
	Period   func(t time.Time) (start, end time.Time) // as in [Grouping]
}

// Service visits the service of each period that has any, earliest first.
func (r *Reader) Service(ctx context.Context, q ServiceQuery, visit func(start time.Time, services Services)) error {
	return r.readService(ctx, func(tx *sql.Tx) error {
		rest := spanOf(q.From, q.To)
		for rest = (span{floorTo(rest.from, minuteWidth), ceilTo(rest.to, minuteWidth)}); ; {
			period, start := rest, time.Time{}
			if q.Period != nil {
				next, err := nextMinuteInUse(ctx, tx, rest.from)
				if err != nil || !next.Valid || next.Int64 >= rest.to {
					return err
				}
				var end time.Time
				start, end = q.Period(time.Unix(0, next.Int64))
				period.to = min(ceilTo(max(nanos(end), next.Int64+1), minuteWidth), rest.to)
			}
			services := Services{}
			if err := services.addSpan(ctx, tx, "times", period); err != nil {
				return err
			}
			if len(services) > 0 {
				visit(start, services)
			}
			if rest.from = period.to; rest.from >= rest.to {
				return nil
			}
		}
	})
}

// Histories returns the counts of each class, and of each team in it, in the
// windows up to longest. A window ends at end and is widened to whole minutes.
// The cost depends on the number of teams, and not on that of calls.
func (r *Reader) Histories(ctx context.Context, end time.Time, longest slo.Window) (map[slo.Series]*slo.History, error) {
	histories := map[slo.Series]*slo.History{}
	add := func(series slo.Series, w slo.Window, counts slo.Counts) {
		if histories[series] == nil {
			histories[series] = new(slo.History)
		}
		histories[series][w].Add(counts)
	}
	return histories, r.readService(ctx, func(tx *sql.Tx) error {
		// Each window is the one before it, and an earlier stretch.
		services, to := Services{}, ceilTo(nanos(end), minuteWidth)
		for w := range longest + 1 {
			from := floorTo(nanos(end.Add(-w.Length())), minuteWidth)
			if err := services.addSpan(ctx, tx, "NULL", span{from, to}); err != nil {
				return err
			}
			for series, s := range services {
				add(slo.Series{Class: series.Class}, w, s.Counts)
				if series.Team != "" {
					add(series, w, s.Counts)
				}
			}
			to = from
		}
		return nil
	})
}

// readService gives read one state of the ledger, so that a fold can't count a call twice.
func (r *Reader) readService(ctx context.Context, read func(*sql.Tx) error) error {
	tx, err := r.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err == nil {
		defer rollback(tx)
		err = read(tx)
	}
	if err != nil {
		return fmt.Errorf("read how calls were served: %w", err)
	}
	return nil
}

func nextMinuteInUse(ctx context.Context, tx *sql.Tx, from int64) (next sql.NullInt64, err error) {
	err = tx.QueryRowContext(ctx, `SELECT min(start) FROM (
		SELECT min(start) AS start FROM service WHERE width = 0 AND start >= $1 UNION ALL
		SELECT min(start) FROM service WHERE width = $2 AND start >= $1) AS firsts`, from, minuteWidth).Scan(&next)
	return next, err
}

// addSpan adds whole minutes from the fewest rows that cover them. Times is
// that column's name, or NULL to leave the sketches unread.
func (all Services) addSpan(ctx context.Context, tx *sql.Tx, times string, minutes span) error {
	for _, rows := range append(cover(minutes, slotWidths), slots{loose, minutes}) {
		err := eachService(ctx, tx, func(_ int64, p packed) error { return all.unpack(p) },
			`SELECT start, counts, `+times+` FROM service WHERE width = $1 AND start >= $2 AND start < $3`, rows.width, rows.from, rows.to)
		if err != nil {
			return err
		}
	}
	return nil
}

// slots is the rows of one width that start in a span.
type slots struct {
	width int64
	span
}

// cover takes the middle of a span in the widest slots, and its ends in narrower ones.
func cover(s span, widths []int64) []slots {
	if s.from >= s.to {
		return nil
	}
	width, narrower := widths[len(widths)-1], widths[:len(widths)-1]
	whole := span{ceilTo(s.from, width), floorTo(s.to, width)}
	if whole.from >= whole.to {
		return cover(s, narrower)
	}
	ends := append(cover(span{s.from, whole.from}, narrower), cover(span{whole.to, s.to}, narrower)...)
	return append(ends, slots{width, whole})
}

func eachService(ctx context.Context, tx *sql.Tx, visit func(start int64, p packed) error, query string, args ...any) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var start int64
		var p packed
		if err := rows.Scan(&start, &p.counts, &p.times); err != nil {
			return err
		}
		if err := visit(start, p); err != nil {
			return err
		}
	}
	return rows.Err()
}
