// Package exports writes the ledger out as tables, in bounded memory.
//
// An export reads one page or one day at a time, and holds no transaction while it writes. If it did, a slow
// client would keep SQLite from checkpointing its write-ahead log.
package exports

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// Request says what an export covers.
type Request struct {
	Only     rollup.Filter
	Search   ledger.Search // only the export of records uses it
	From, To time.Time     // To is exclusive; a zero time sets no limit
	Zone     *time.Location

	// Complete adds to a page of records what the ledger does not store, such as their GPU cost. It may be nil.
	Complete func(context.Context, []meter.Record) error
}

// Export is a table's columns, and the function that writes its rows.
type Export struct {
	Columns []sheet.Column
	Write   func(context.Context, *ledger.Reader, Request, sheet.Writer) error
}
