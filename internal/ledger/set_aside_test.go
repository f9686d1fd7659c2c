package ledger

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

func TestARecordThatMakesTheWriterPanicHoldsUpNoOtherAndIsKept(t *testing.T) {
	t.Parallel()
	s, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close(context.Background())
	s.writer.servedElsewhere = func(r *meter.Record) bool {
		if r.ID == "r7" {
			panic("a bug")
		}
		return false
	}
	for i := range 20 {
		s.Append(&meter.Record{ID: fmt.Sprint("r", i), Time: time.Now(), Team: "a", Result: meter.Answered})
	}
	requests := func() int64 {
		t.Helper()
		if err := s.CatchUp(t.Context()); err != nil {
			t.Fatal(err)
		}
		groups, err := s.Reader().Groups(t.Context(), Grouping{})
		if err != nil || len(groups) != 1 {
			t.Fatal(groups, err)
		}
		return groups[0].Requests
	}
	if got, health := requests(), s.Health(); got != 19 || !strings.Contains(strings.Join(health.Problems, ""), setAsideName) {
		t.Fatalf("the ledger has %d of the 19 other records, and its health is %+v", got, health)
	}

	aside, err := os.ReadFile(s.setAsidePath())
	if err != nil {
		t.Fatal(err)
	}
	file := func(yield func([][]byte, error) bool) { yield([][]byte{bytes.TrimSpace(aside)}, nil) }
	if err := s.Reader().Editor("test").ImportRecords(t.Context(), file, func(Imported) string { return "Imported." }); err != nil {
		t.Fatal(err)
	}
	if got := requests(); got != 20 {
		t.Errorf("after importing what was set aside, the ledger has %d of 20 records", got)
	}
}
