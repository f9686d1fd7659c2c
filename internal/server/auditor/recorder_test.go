package auditor

import (
	"io"
	"log/slog"
	"testing"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/auditlog"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

func TestAStalledLogHoldsUpNoEntry(t *testing.T) {
	t.Parallel()
	store, err := ledger.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close(t.Context())
	unread, stalled := io.Pipe()
	r := Start(clock.System, store, nil, nil, slog.New(slog.NewTextHandler(stalled, nil)))
	defer r.Close()
	defer unread.Close()

	for range 2 * queueLength {
		r.Record(audit.Entry{Kind: audit.Level})
	}
	r.Record(audit.Entry{Kind: audit.Key})
	if err := store.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	if page, err := store.Reader().Audit(t.Context(), auditlog.Query{Kind: audit.Key}); err != nil || len(page.Data) != 1 {
		t.Errorf("got %s, %v", page.Data, err)
	}
}
