package auditlog_test

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/auditlog"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
)

func TestMain(m *testing.M) { ledgertest.Main(m) }

var check = ledgertest.Check

func TestAuditIsPagedAndFiltered(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		s := ledgertest.Store(t, at)
		later := ledgertest.Noon.Add(time.Hour)
		for _, entry := range []audit.Entry{
			{Text: "d", Kind: audit.Level, Model: "big", Time: later, Signals: &audit.Signals{ExpectedWaitMS: math.Inf(1)}},
			{Text: "a", Kind: audit.Level, Model: "big", Class: "batch", By: "oncall"},
			{Text: "b", Kind: audit.Key, Team: "red", By: "oncall"},
			{Text: "c", Kind: audit.Reload},
		} {
			s.Audit(entry.Stamped(ledgertest.Noon))
		}
		check(t, s.Flush(t.Context()))
		for want, q := range map[string]auditlog.Query{
			"dcba": {},
			"da":   {Kind: audit.Level},
			"ba":   {By: "oncall"},
			"dc":   {By: audit.Automatic},
			"dca":  {AppliesTo: audit.Traffic{Class: "batch"}},
			"c":    {AppliesTo: audit.Traffic{Model: "small"}},
			"b":    {AppliesTo: audit.Traffic{Team: "red", TeamModels: []string{"small"}, Confined: true}},
			"d":    {From: later, AppliesTo: audit.Traffic{Model: "big"}},
			"cba":  {To: later},
		} {
			for q.Limit = range 3 {
				if got := ledgertest.Audited(t, s.Reader(), q); got != want {
					t.Errorf("%+v gave %q, want %q", q, got, want)
				}
			}
		}
		if _, err := s.Reader().Audit(t.Context(), auditlog.Query{Cursor: "b1_1"}); !errors.Is(err, sqldb.ErrBadCursor) {
			t.Errorf("a cursor of records gave %v", err)
		}
	})
}

func TestAuditOutlastsALockedLedgerAndARestart(t *testing.T) {
	t.Parallel()
	dir := ledgertest.UsedDir(t)
	lock := ledgertest.Outsider(t, dir, `BEGIN IMMEDIATE`)
	for _, text := range []string{"a", "b"} {
		s := ledgertest.StoreIn(t, dir)
		s.Audit(audit.Entry{Text: text}.Stamped(ledgertest.Noon))
		check(t, s.Close(t.Context()))
	}
	path := filepath.Join(dir, datadir.PendingAudit)
	spilt, err := os.ReadFile(path)
	check(t, err)
	// As if a crash had left the file behind, and another had torn it.
	check(t, os.WriteFile(path, append(append(spilt, spilt...), `{"id":`...), 0o600))

	s := ledgertest.StoreIn(t, dir)
	s.Audit(audit.Entry{Text: "c"}.Stamped(ledgertest.Noon))
	ledgertest.Eventually(t, "the lock is noticed", s.Stuck)
	check(t, lock.Close())
	check(t, s.Flush(t.Context()))
	if got := ledgertest.Audited(t, s.Reader(), auditlog.Query{}); got != "cba" {
		t.Errorf("the log has %q", got)
	}
	check(t, s.Close(t.Context()))
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the file of waiting entries is left: %v", err)
	}
}
