package ledger

import (
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// audited joins the texts of the entries on all of a query's pages.
func audited(t *testing.T, r *Reader, q AuditQuery) string {
	t.Helper()
	var texts strings.Builder
	for {
		page, err := r.Audit(t.Context(), q)
		check(t, err)
		for _, text := range page.Data {
			var entry audit.Entry
			check(t, json.Unmarshal(text, &entry))
			texts.WriteString(entry.Text)
		}
		if page.Next == nil {
			return texts.String()
		}
		q.Cursor = *page.Next
	}
}

func TestAuditIsPagedAndFiltered(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		s := at.store(t)
		later := noon.Add(time.Hour)
		for _, entry := range []audit.Entry{
			{Text: "d", Kind: audit.Level, Model: "big", Time: later, Signals: &audit.Signals{ExpectedWaitMS: math.Inf(1)}},
			{Text: "a", Kind: audit.Level, Model: "big", Class: "batch", By: "oncall"},
			{Text: "b", Kind: audit.Key, Team: "red", By: "oncall"},
			{Text: "c", Kind: audit.Reload},
		} {
			s.Audit(entry.Stamped(noon))
		}
		check(t, s.Settle(t.Context()))
		for want, q := range map[string]AuditQuery{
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
				if got := audited(t, s.Reader(), q); got != want {
					t.Errorf("%+v gave %q, want %q", q, got, want)
				}
			}
		}
		if _, err := s.Reader().Audit(t.Context(), AuditQuery{Cursor: "b1_1"}); !errors.Is(err, ErrBadCursor) {
			t.Errorf("a cursor of records gave %v", err)
		}
	})
}

func TestAuditOutlastsALockedLedgerAndARestart(t *testing.T) {
	t.Parallel()
	dir := usedDir(t)
	lock := outsider(t, dir, `BEGIN IMMEDIATE`)
	for _, text := range []string{"a", "b"} {
		s := openStore(t, dir)
		s.Audit(audit.Entry{Text: text}.Stamped(noon))
		check(t, s.Close(t.Context()))
	}
	path := filepath.Join(dir, spillName)
	spilt, err := os.ReadFile(path)
	check(t, err)
	// As if a crash had left the file behind, and another had torn it.
	check(t, os.WriteFile(path, append(append(spilt, spilt...), `{"id":`...), 0o600))

	s := openStore(t, dir)
	s.Audit(audit.Entry{Text: "c"}.Stamped(noon))
	eventually(t, "the lock is noticed", s.Stuck)
	check(t, lock.Close())
	check(t, s.Settle(t.Context()))
	if got := audited(t, s.Reader(), AuditQuery{}); got != "cba" {
		t.Errorf("the log has %q", got)
	}
	check(t, s.Close(t.Context()))
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the file of waiting entries is left: %v", err)
	}
}

func TestWaitingAuditEntriesAreBounded(t *testing.T) {
	var s Store
	for range mostUnstoredEntries + 2 {
		s.Audit(audit.Entry{})
	}
	if waiting, dropped := s.unshelved.unstoredEntries(); len(waiting) != mostUnstoredEntries || dropped != 2 {
		t.Errorf("%d wait and %d were dropped", len(waiting), dropped)
	}
}
