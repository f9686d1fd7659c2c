package ledger_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestMain(m *testing.M) { ledgertest.Main(m) }

var check = ledgertest.Check

func TestRecordsReachTheLedger(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "odd #name? 100%")
	s := ledgertest.StoreIn(t, dir)
	s.Append(&meter.Record{ID: "a", Time: ledgertest.Noon})
	ledgertest.Eventually(t, "the backlog is gone", func() bool { return s.Health().Backlog == 0 })
	ledgertest.WantRecords(t, s.Reader(), "a")
	ledgertest.WantRecords(t, ledgertest.ReaderIn(t, dir), "a")

	s.Append(&meter.Record{ID: "b", Time: ledgertest.Noon})
	check(t, s.Close(t.Context()))
	if left, err := os.ReadDir(filepath.Join(dir, datadir.JournalDir)); err != nil || len(left) > 0 {
		t.Errorf("the journal still has %v, %v", left, err)
	}
	ledgertest.WantRecords(t, ledgertest.ReaderIn(t, dir), "a", "b")
}

func TestALockedLedgerOnlyBuildsABacklog(t *testing.T) {
	t.Parallel()
	for name, lock := range map[string]string{
		"against writers": `BEGIN IMMEDIATE`,
		"against all":     `PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := ledgertest.UsedDir(t)
			holder := ledgertest.Outsider(t, dir, lock)
			s := ledgertest.StoreIn(t, dir)
			s.Append(&meter.Record{ID: "a", Time: ledgertest.Noon})
			ledgertest.Eventually(t, "the lock shows", func() bool { return strings.Contains(fmt.Sprint(s.Health().Problems), "locked") })
			if h := s.Health(); h.Backlog != 1 || h.Held != 0 {
				t.Errorf("health: %+v", h)
			}

			check(t, holder.Close())
			ledgertest.Eventually(t, "it recovers", func() bool { h := s.Health(); return h.Backlog == 0 && len(h.Problems) == 0 })
			ledgertest.WantRecords(t, s.Reader(), "a")
		})
	}
}

func TestWhatCloseCannotStoreStaysInTheJournal(t *testing.T) {
	t.Parallel()
	dir := ledgertest.UsedDir(t)
	holder := ledgertest.Outsider(t, dir, `BEGIN IMMEDIATE`)
	s := ledgertest.StoreIn(t, dir)
	s.Append(&meter.Record{ID: "a", Time: ledgertest.Noon})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_ = s.Close(ended) // on a slow disk it may give up waiting
	check(t, s.Close(t.Context()))
	check(t, holder.Close())

	// First a reader takes it up, and then a gateway does so again.
	r := ledgertest.ReaderIn(t, dir)
	ledgertest.WantRecords(t, r, "a")
	check(t, ledgertest.StoreIn(t, dir).Close(t.Context()))
	if groups, err := r.Groups(t.Context(), rollup.Grouping{}); err != nil || len(groups) != 1 || groups[0].Requests != 1 {
		t.Errorf("sums: %+v, %v", groups, err)
	}
}

func TestRecordsReachTheLedgerWithoutAJournal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := ledgertest.StoreIn(t, dir)
	obstacle := filepath.Join(dir, datadir.JournalDir)
	check(t, os.WriteFile(obstacle, nil, 0o600))
	s.Append(&meter.Record{ID: "a", Time: ledgertest.Noon})
	ledgertest.Eventually(t, "memory is empty", func() bool { return s.Health().Held == 0 })
	ledgertest.WantRecords(t, s.Reader(), "a")
	if h := s.Health(); h.Durable || len(h.Problems) != 1 {
		t.Errorf("health: %+v", h)
	}

	check(t, os.Remove(obstacle))
	ledgertest.Eventually(t, "records are durable", func() bool { return s.Health().Durable })
}

func TestOneGatewayForADataDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ledgertest.StoreIn(t, dir)
	_, err := ledger.Open(dir, ledgertest.Quiet)
	ledgertest.WantError(t, err, "another gateway is using")
}

func TestReadingCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "absent")} {
		_, err := ledger.OpenReader(path)
		ledgertest.WantError(t, err, "there is no ledger in")
	}
	if made, err := os.ReadDir(dir); err != nil || len(made) > 0 {
		t.Errorf("the directory has %v, %v", made, err)
	}
}

func TestARecordThatMakesTheWriterPanicHoldsUpNoOtherAndIsKept(t *testing.T) {
	t.Parallel()
	s, err := ledger.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close(context.Background())
	s.Writer().SkipService = func(r *meter.Record) bool {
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
		groups, err := s.Reader().Groups(t.Context(), rollup.Grouping{})
		if err != nil || len(groups) != 1 {
			t.Fatal(groups, err)
		}
		return groups[0].Requests
	}
	if got, health := requests(), s.Health(); got != 19 || !strings.Contains(strings.Join(health.Problems, ""), datadir.SetAside) {
		t.Fatalf("the ledger has %d of the 19 other records, and its health is %+v", got, health)
	}

	aside, err := os.ReadFile(s.Dir().Path(datadir.SetAside))
	if err != nil {
		t.Fatal(err)
	}
	file := func(yield func([][]byte, error) bool) { yield([][]byte{bytes.TrimSpace(aside)}, nil) }
	if err := s.Reader().Editor("test").ImportRecords(t.Context(), file, func(ledger.Imported) string { return "Imported." }); err != nil {
		t.Fatal(err)
	}
	if got := requests(); got != 20 {
		t.Errorf("after importing what was set aside, the ledger has %d of 20 records", got)
	}
}
