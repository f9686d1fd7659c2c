// Package exports writes the ledger out as tables, in bounded memory.
//
// An export reads a page or a day at a time, and holds no transaction while
// its reader is slow: one would keep the ledger's log from being folded in.
package exports

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// Request says what an export covers.
type Request struct {
	Only     ledger.Filter
	Search   ledger.Search // of records
	From, To time.Time     // To is exclusive; a zero time sets no limit
	Zone     *time.Location

	// Complete fills in what is worked out when a page of records is read. It may be nil.
	Complete func(context.Context, []meter.Record) error
}

// Export is a table's columns, and the function that writes its rows.
type Export struct {
	Columns []sheet.Column
	Write   func(context.Context, *ledger.Reader, Request, sheet.Writer) error
}
