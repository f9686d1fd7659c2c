package sqldb

import (
	"context"
	"iter"

	"github.com/sluice-gateway/sluice/meter"
)

// RecordTable is what SQLite and PostgreSQL do differently with the table of
// records. PostgreSQL keeps it in weekly partitions, and SQLite in one piece.
type RecordTable interface {
	// Inserter prepares a batch of records, each with its JSON, before the transaction that stores them.
	Inserter(batch iter.Seq2[*meter.Record, []byte]) Inserter
	// NotIndexed returns the clause that makes a query go through the records by seq.
	NotIndexed() string
	// Cutoff returns the time before which records are removed, if they must be kept for so long before now.
	// It is a multiple of width.
	Cutoff(now, keep, width int64) int64
	// Remove deletes the records before horizon, other than those that Drop will remove for the same cutoff.
	Remove(ctx context.Context, tx *Tx, horizon, cutoff int64) error
	// Drop removes what Remove has left. It is called once the horizon has passed every record before cutoff.
	Drop(ctx context.Context, tx *Tx, cutoff int64) error
}

// Inserter stores those records of its batch that are wanted and that the table lacks, and passes each to added.
type Inserter func(ctx context.Context, tx *Tx, wanted func(*meter.Record) bool, added func(*meter.Record)) error
