package ledgertest

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/restate"
	"github.com/sluice-gateway/sluice/meter"
)

// Filled returns a reader of a new SQLite ledger that has some records. Each gets its index as its id.
func Filled(t testing.TB, records ...meter.Record) *ledger.Reader {
	t.Helper()
	dir := t.TempDir()
	store, err := ledger.Open(dir, slog.New(slog.DiscardHandler))
	Check(t, err)
	for i, r := range records {
		r.ID = fmt.Sprint(i)
		store.Append(&r)
	}
	Check(t, store.Close(t.Context()))
	reader, err := ledger.OpenReader(dir)
	Check(t, err)
	t.Cleanup(func() { reader.Close() })
	return reader
}

// AddLate adds a record long after its request ended, as the import of a lost gateway's journal does.
func AddLate(t testing.TB, r *ledger.Reader, id string, record meter.Record) {
	t.Helper()
	record.ID = id
	batch := func(yield func([][]byte, error) bool) { yield([][]byte{record.AppendStored(nil)}, nil) }
	Check(t, r.Editor("test").ImportRecords(t.Context(), batch, func(ledger.Imported) string { return "a late record" }))
}

// Reprice restates all of a ledger at other prices.
func Reprice(t testing.TB, r *ledger.Reader, prices meter.Prices) {
	t.Helper()
	request := restate.Request{Definition: meter.DefaultDefinition, Prices: prices}
	Check(t, restate.Run(t.Context(), r.Editor("test"), request, func(restate.Progress) {}))
}
