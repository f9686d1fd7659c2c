package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// Grouping says which records to sum, and which to keep apart.
type Grouping struct {
	By       []Dimension
	From, To time.Time // To is exclusive; a zero time sets no limit

	// Period returns the start and the end of the period that holds t. Nil
	// makes all time one period.
	Period func(t time.Time) (start, end time.Time)
}

// Group is the sums of the records that share a period and some labels.
type Group struct {
	Start  time.Time // of the period; zero without one
	Labels Labels    // empty but for the dimensions grouped by
	Sums
}

// Groups sums records by arrival time, all from one state of the ledger. It
// returns no empty groups. Earlier periods come first, in no other order.
func (r *Reader) Groups(ctx context.Context, g Grouping) ([]Group, error) {
	groups, err := r.groups(ctx, g)
	if err != nil {
		return nil, fmt.Errorf("sum records: %w", err)
	}
	return groups, nil
}

func (r *Reader) groups(ctx context.Context, g Grouping) ([]Group, error) {
	tx, err := r.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer rollback(tx)

	var groups []Group
	for rest := spanOf(g.From, g.To); ; {
		// Going from one bucket in use to the next skips empty periods.
		var next sql.NullInt64
		err := tx.QueryRowContext(ctx, `SELECT min(start) FROM sums WHERE start >= ?`, bucketStart(rest.from)).Scan(&next)
		if err != nil {
			return nil, err
		}
		rest.from = max(rest.from, next.Int64)
		if !next.Valid || rest.from >= rest.to {
			return groups, nil
		}

		period, start := rest, time.Time{}
		if g.Period != nil {
			var end time.Time
			start, end = g.Period(time.Unix(0, rest.from))
			if period.to = min(end.UnixNano(), rest.to); period.to <= period.from {
				return nil, fmt.Errorf("the period that starts at %v ends too soon, at %v", start, end)
			}
		}
		sum := summation{tx: tx, by: g.By, sums: map[Labels]Sums{}}
		if err := sum.addSpan(ctx, period); err != nil {
			return nil, err
		}
		for labels, sums := range sum.sums {
			groups = append(groups, Group{Start: start, Labels: labels, Sums: sums})
		}
		rest.from = period.to
	}
}

// summation gathers the sums of one period.
type summation struct {
	tx   *sql.Tx
	by   []Dimension
	sums map[Labels]Sums
}

func (s summation) add(all Labels, sums Sums) {
	var labels Labels
	for _, d := range s.by {
		labels[d] = all[d]
	}
	sums.Add(s.sums[labels])
	s.sums[labels] = sums
}

// addSpan reads whole buckets from their sums, and ragged ends from the records.
func (s summation) addSpan(ctx context.Context, all span) error {
	whole := span{bucketStart(all.from + bucketWidth - 1), bucketStart(all.to)}
	if whole.from >= whole.to {
		return s.addRecords(ctx, all)
	}
	if err := s.addRecords(ctx, span{all.from, whole.from}); err != nil {
		return err
	}
	if err := s.addBuckets(ctx, whole); err != nil {
		return err
	}
	return s.addRecords(ctx, span{whole.to, all.to})
}

func (s summation) addBuckets(ctx context.Context, buckets span) error {
	var labels Labels
	var sums Sums
	var into []any
	for _, field := range sums.fields() {
		into = append(into, field)
	}
	var names strings.Builder
	for _, d := range s.by {
		names.WriteString(", " + d.String())
		into = append(into, &labels[d])
	}
	// Grouping by NULL gives no row, not a row of nulls, when nothing matches.
	query := `SELECT ` + eachSumColumn("sum(@)") + names.String() +
		` FROM sums WHERE start >= ? AND start < ? GROUP BY NULL` + names.String()
	rows, err := s.tx.QueryContext(ctx, query, buckets.from, buckets.to)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		s.add(labels, sums)
	}
	return rows.Err()
}

func (s summation) addRecords(ctx context.Context, times span) error {
	if times.from == times.to {
		return nil
	}
	return eachRecord(ctx, s.tx, func(_ int64, r *meter.Record) { s.add(labelsOf(r), sumsOf(r)) },
		`WHERE time >= ? AND time < ?`, times.from, times.to)
}
