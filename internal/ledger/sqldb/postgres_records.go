package sqldb

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

const (
	// A partition of records is a week from Monday, in UTC.
	partitionWidth  = int64(7 * 24 * time.Hour)
	firstMonday     = int64(4 * 24 * time.Hour)
	partitionLayout = "records_20060102"

	// With a retention of wholeWeeksFrom or more, a record stays until its whole partition can be dropped.
	wholeWeeksFrom = 4 * partitionWidth
	// dropLockWait is short because every query of records queues behind a drop.
	dropLockWait = "200ms"
)

type postgresRecords struct{}

func (postgresRecords) NotIndexed() string { return "" }

func (postgresRecords) Inserter(batch iter.Seq2[*meter.Record, []byte]) Inserter {
	// Decoding is most of the work, so it is done before the writer takes its turn.
	var records []meter.Record
	var ids, texts []string
	for r, encoded := range batch {
		records, ids = append(records, *r), append(ids, Storable(r.ID))
		texts = append(texts, strings.ToValidUTF8(string(encoded), "\uFFFD"))
	}
	return func(ctx context.Context, tx *Tx, wanted func(*meter.Record) bool, added func(*meter.Record)) error {
		// The primary key can't find repeats, because on a partitioned table it must include the time.
		stored, err := Column[string](ctx, tx, `SELECT id FROM records WHERE id = ANY($1)`, ids)
		if err != nil {
			return err
		}
		known := make(map[string]bool, len(ids))
		for _, id := range stored {
			known[id] = true
		}
		var fresh recordColumns
		for i := range records {
			if r := &records[i]; wanted(r) && !known[ids[i]] {
				known[ids[i]] = true
				fresh.add(r, texts[i])
				added(r)
			}
		}
		return fresh.insert(ctx, tx)
	}
}

// recordColumns is rows of records, as the arrays that one statement takes.
type recordColumns struct {
	times                                  []int64
	ids, teams, models, responseIDs, texts []string
}

func (c *recordColumns) add(r *meter.Record, text string) {
	c.times, c.ids, c.texts = append(c.times, Nanos(r.Time)), append(c.ids, Storable(r.ID)), append(c.texts, text)
	c.teams, c.models = append(c.teams, Storable(r.Team)), append(c.models, Storable(r.Model))
	c.responseIDs = append(c.responseIDs, Storable(r.ResponseID))
}

func (c *recordColumns) insert(ctx context.Context, tx *Tx) error {
	if len(c.ids) == 0 {
		return nil
	}
	if err := makePartitions(ctx, tx, c.times); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO records (time, id, team, model, response_id, json)
		SELECT arrival, id, team, model, nullif(response_id, ''), encoded
		FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[]) AS batch (arrival, id, team, model, response_id, encoded)`,
		c.times, c.ids, c.teams, c.models, c.responseIDs, c.texts)
	return err
}

func partitionStart(t int64) int64 { return Floor(t-firstMonday, partitionWidth) + firstMonday }

func partitionName(start int64) string { return time.Unix(0, start).UTC().Format(partitionLayout) }

// makePartitions makes the partitions that records of these times need. The transaction must have its turn.
func makePartitions(ctx context.Context, tx *Tx, times []int64) error {
	starts := map[int64]bool{}
	for _, t := range times {
		starts[partitionStart(t)] = true
	}
	existing, err := partitions(ctx, tx)
	if err != nil {
		return err
	}
	for _, start := range slices.Sorted(maps.Keys(starts)) {
		if slices.Contains(existing, start) {
			continue
		}
		// CREATE TABLE … PARTITION OF would wait for every reader, and attaching does not.
		_, err := tx.ExecContext(ctx, fmt.Sprintf(`CREATE TABLE %[1]s (LIKE records);
			ALTER TABLE records ATTACH PARTITION %[1]s FOR VALUES FROM (%d) TO (%d)`, partitionName(start), start, start+partitionWidth))
		if err != nil {
			return fmt.Errorf("make the partition %s: %w", partitionName(start), err)
		}
	}
	return nil
}

// partitions returns the start of each partition that exists.
func partitions(ctx context.Context, tx *Tx) (starts []int64, err error) {
	names, err := Column[string](ctx, tx, `SELECT relname FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid WHERE inhparent = 'records'::regclass`)
	for _, name := range names {
		if start, err := time.Parse(partitionLayout, name); err == nil {
			starts = append(starts, start.UnixNano())
		}
	}
	return starts, err
}

func (postgresRecords) Cutoff(now, keep, width int64) int64 {
	if keep >= wholeWeeksFrom {
		return partitionStart(now - keep)
	}
	return Floor(now-keep, width)
}

// Remove deletes only from the partition that can't be dropped yet.
func (postgresRecords) Remove(ctx context.Context, tx *Tx, horizon, cutoff int64) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM records WHERE time >= $1 AND time < $2`, partitionStart(cutoff), horizon)
	return err
}

func (postgresRecords) Drop(ctx context.Context, tx *Tx, cutoff int64) error {
	starts, err := partitions(ctx, tx)
	for _, start := range starts {
		if err == nil && start+partitionWidth <= cutoff {
			_, err = tx.ExecContext(ctx, `SET LOCAL lock_timeout = '`+dropLockWait+`'; DROP TABLE `+partitionName(start))
		}
	}
	return err
}
