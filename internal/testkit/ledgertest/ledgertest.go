// Package ledgertest has what the tests of the ledger's packages share: ledgers of
// both kinds, generated calls, and a slow but plain way to work out their sums.
package ledgertest

import (
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/auditlog"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

// Main runs a package's tests with a PostgreSQL server at hand, and checks that no goroutine is left.
func Main(m *testing.M) {
	// Every run tries the same cases, unless -rapid.seed says otherwise.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(pgtest.Main{M: m})
}

var (
	// Noon is when the tests' records begin.
	Noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	// Quiet logs nothing.
	Quiet = slog.New(slog.DiscardHandler)
)

// Fataler is a testing.TB or a rapid.T.
type Fataler interface {
	Helper()
	Fatal(args ...any)
}

// Check ends the test if there is an error.
func Check(t Fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// OnBoth runs a test on an empty ledger of each kind.
func OnBoth(t *testing.T, test func(t *testing.T, at ledger.Location)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, ledger.Location{DataDir: t.TempDir()}) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, ledger.Location{DataDir: t.TempDir(), URL: pgtest.Database(t)}) })
}

// Store opens a store until the test ends.
func Store(t *testing.T, l ledger.Location) *ledger.Store {
	t.Helper()
	s, err := l.Open(Quiet)
	Check(t, err)
	t.Cleanup(func() { Check(t, s.Close(context.WithoutCancel(t.Context()))) })
	if l.URL != "" {
		Eventually(t, "PostgreSQL has the schema", func() bool { return !s.Stuck() })
	}
	return s
}

// Reader opens a reader until the test ends.
func Reader(t *testing.T, l ledger.Location) *ledger.Reader {
	t.Helper()
	r, err := l.OpenReader()
	Check(t, err)
	t.Cleanup(func() { r.Close() })
	return r
}

// StoreIn is [Store] for the SQLite ledger in a directory.
func StoreIn(t *testing.T, dir string) *ledger.Store { return Store(t, ledger.Location{DataDir: dir}) }

// ReaderIn is [Reader] for the SQLite ledger in a directory.
func ReaderIn(t *testing.T, dir string) *ledger.Reader {
	return Reader(t, ledger.Location{DataDir: dir})
}

// UsedDir returns a data directory with an empty ledger and no gateway.
func UsedDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	Check(t, StoreIn(t, dir).Close(t.Context()))
	return dir
}

// Outsider runs SQL on a connection of its own, which keeps any lock that it
// takes until it is closed.
func Outsider(t *testing.T, dir, statements string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(dir, sqldb.SQLiteFile))
	Check(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	_, err = db.ExecContext(t.Context(), statements)
	Check(t, err)
	return db
}

// Eventually waits until a condition holds.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// IDs returns the ids of a page's records.
func IDs(page ledger.Page) (all []string) {
	for _, r := range page.Data {
		all = append(all, r.ID)
	}
	return all
}

// WantRecords checks which records a ledger has, in their order of entry.
func WantRecords(t *testing.T, r *ledger.Reader, want ...string) {
	t.Helper()
	page, err := r.Tail(t.Context(), ledger.Query{})
	if err != nil || !slices.Equal(IDs(page), want) {
		t.Errorf("the ledger has %q, %v; want %q", IDs(page), err, want)
	}
}

// WantError checks that an error says something.
func WantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error %v, want one that says %q", err, want)
	}
}

// CheckSome gives PostgreSQL only the first of the cases, since each takes it hundreds of round trips.
func CheckSome(t *testing.T, at ledger.Location, property func(*rapid.T)) {
	var passed int
	rapid.Check(t, func(t *rapid.T) {
		if at.URL == "" || passed < 20 {
			property(t)
			passed++
		}
	})
}

// Total returns the sums of all that arrived from a time on.
func Total(t *testing.T, r *ledger.Reader, from time.Time) (total rollup.Sums) {
	t.Helper()
	groups, err := r.Groups(t.Context(), rollup.Grouping{From: from})
	Check(t, err)
	for _, g := range groups {
		total.Add(g.Sums)
	}
	return total
}

// AnswerAt returns the record of an answer that took a second.
func AnswerAt(id string, at time.Time, task string) meter.Record {
	return meter.Record{ID: id, Time: at, Team: "x", Task: task, Result: meter.Answered, Total: time.Second}
}

// Strict is a definition that differs from the default.
var Strict = meter.Definition{Version: "strict", RequireOutcome: true, AcceptCancelled: true}

// Minute returns the time n minutes after Noon.
func Minute(n int) time.Time { return Noon.Add(time.Duration(n) * time.Minute) }

// Audited joins the texts of the entries on all of a query's pages.
func Audited(t *testing.T, r *ledger.Reader, q auditlog.Query) string {
	t.Helper()
	var texts strings.Builder
	for {
		page, err := r.Audit(t.Context(), q)
		Check(t, err)
		for _, text := range page.Data {
			var entry audit.Entry
			Check(t, json.Unmarshal(text, &entry))
			texts.WriteString(entry.Text)
		}
		if page.Next == nil {
			return texts.String()
		}
		q.Cursor = *page.Next
	}
}

// StartTogether opens three gateways' stores on one empty database.
func StartTogether(t *testing.T) []*ledger.Store {
	url, stores := pgtest.Database(t), make([]*ledger.Store, 3)
	errs := make([]error, len(stores))
	var starting sync.WaitGroup
	for i := range stores {
		at := ledger.Location{DataDir: t.TempDir(), URL: url}
		starting.Go(func() { stores[i], errs[i] = at.Open(Quiet) })
	}
	starting.Wait()
	for i, s := range stores {
		Check(t, errs[i])
		t.Cleanup(func() { Check(t, s.Close(context.WithoutCancel(t.Context()))) })
		Eventually(t, "each has the schema", func() bool { return !s.Stuck() })
	}
	return stores
}

// Watched returns a part of the hour from Noon, in which a replica was half busy.
func Watched(from, to time.Duration) fleetdata.ReplicaHour {
	return fleetdata.ReplicaHour{Start: Noon, Backend: "a", Covered: fleetdata.Coverage{{from, to}}, Allocated: to - from, Busy: fleetdata.Gauge{Seen: to - from, Used: (to - from) / 2}}
}

// Writer returns a writer of the test's own, on a reader's ledger.
func Writer(t *testing.T, r *ledger.Reader) *ledger.Writer {
	t.Helper()
	db, err := r.Editor("test").OpenWriter()
	Check(t, err)
	t.Cleanup(func() { db.Close() })
	if !r.Shared() {
		_, err = db.ExecContext(t.Context(), `PRAGMA synchronous = OFF`)
		Check(t, err)
	}
	return &ledger.Writer{DB: db}
}

// Idle returns a ledger with no gateway, which only the test writes to.
func Idle(t *testing.T, at ledger.Location) (*ledger.Writer, *ledger.Reader) {
	t.Helper()
	Check(t, at.Create())
	r := Reader(t, at)
	return Writer(t, r), r
}

// Put stores records as one batch, without waiting for the journal.
func Put(t *testing.T, s *ledger.Store, records ...meter.Record) {
	t.Helper()
	db, err := s.Reader().Editor("test").OpenWriter()
	Check(t, err)
	defer db.Close()
	w := ledger.Writer{DB: db}
	_, err = w.Store(t.Context(), journal.BatchOf(records))
	Check(t, err)
}
