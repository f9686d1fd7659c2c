package ledger

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestMain(m *testing.M) {
	// Every run tries the same cases, unless -rapid.seed says otherwise.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(pgtest.Main{M: m})
}

var (
	noon  = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	quiet = slog.New(slog.DiscardHandler)
)

type fataler interface {
	Helper()
	Fatal(args ...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onBoth is the contract: it runs a test on an empty ledger of each kind.
func onBoth(t *testing.T, test func(t *testing.T, at Location)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, Location{DataDir: t.TempDir()}) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, Location{DataDir: t.TempDir(), URL: pgtest.Database(t)}) })
}

func (l Location) store(t *testing.T) *Store {
	t.Helper()
	s, err := l.Open(quiet)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close(context.WithoutCancel(t.Context()))) })
	if l.URL != "" {
		eventually(t, "PostgreSQL has the schema", func() bool { return !s.Stuck() })
	}
	return s
}

func (l Location) reader(t *testing.T) *Reader {
	t.Helper()
	r, err := l.OpenReader()
	check(t, err)
	t.Cleanup(func() { r.Close() })
	return r
}

func openStore(t *testing.T, dir string) *Store   { return Location{DataDir: dir}.store(t) }
func openReader(t *testing.T, dir string) *Reader { return Location{DataDir: dir}.reader(t) }

// usedDir returns a data directory with an empty ledger and no gateway.
func usedDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	check(t, openStore(t, dir).Close(t.Context()))
	return dir
}

// outsider runs SQL on a connection of its own, which keeps any lock that it
// takes until it is closed.
func outsider(t *testing.T, dir, statements string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(dir, databaseName))
	check(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	_, err = db.ExecContext(t.Context(), statements)
	check(t, err)
	return db
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func ids(page Page) (ids []string) {
	for _, r := range page.Data {
		ids = append(ids, r.ID)
	}
	return ids
}

func wantRecords(t *testing.T, r *Reader, want ...string) {
	t.Helper()
	page, err := r.Tail(t.Context(), Query{})
	if err != nil || !slices.Equal(ids(page), want) {
		t.Errorf("the ledger has %q, %v; want %q", ids(page), err, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error %v, want one that says %q", err, want)
	}
}

func TestRecordsReachTheLedger(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "odd #name? 100%")
	s := openStore(t, dir)
	s.Append(&meter.Record{ID: "a", Time: noon})
	eventually(t, "the backlog is gone", func() bool { return s.Health().Backlog == 0 })
	wantRecords(t, s.Reader(), "a")
	wantRecords(t, openReader(t, dir), "a")

	s.Append(&meter.Record{ID: "b", Time: noon})
	check(t, s.Close(t.Context()))
	if left, err := os.ReadDir(filepath.Join(dir, journalName)); err != nil || len(left) > 0 {
		t.Errorf("the journal still has %v, %v", left, err)
	}
	wantRecords(t, openReader(t, dir), "a", "b")
}

func TestALockedLedgerOnlyBuildsABacklog(t *testing.T) {
	t.Parallel()
	for name, lock := range map[string]string{
		"against writers": `BEGIN IMMEDIATE`,
		"against all":     `PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := usedDir(t)
			holder := outsider(t, dir, lock)
			s := openStore(t, dir)
			s.Append(&meter.Record{ID: "a", Time: noon})
			eventually(t, "the lock shows", func() bool { return strings.Contains(fmt.Sprint(s.Health().Problems), "locked") })
			if h := s.Health(); h.Backlog != 1 || h.Held != 0 {
				t.Errorf("health: %+v", h)
			}

			check(t, holder.Close())
			eventually(t, "it recovers", func() bool { h := s.Health(); return h.Backlog == 0 && len(h.Problems) == 0 })
			wantRecords(t, s.Reader(), "a")
		})
	}
}

func TestWhatCloseCannotStoreStaysInTheJournal(t *testing.T) {
	t.Parallel()
	dir := usedDir(t)
	holder := outsider(t, dir, `BEGIN IMMEDIATE`)
	s := openStore(t, dir)
	s.Append(&meter.Record{ID: "a", Time: noon})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_ = s.Close(ended) // on a slow disk it may give up waiting
	check(t, s.Close(t.Context()))
	check(t, holder.Close())

	// First a reader takes it up, and then a gateway does so again.
	r := openReader(t, dir)
	wantRecords(t, r, "a")
	check(t, openStore(t, dir).Close(t.Context()))
	if groups, err := r.Groups(t.Context(), Grouping{}); err != nil || len(groups) != 1 || groups[0].Requests != 1 {
		t.Errorf("sums: %+v, %v", groups, err)
	}
}

func TestRecordsReachTheLedgerWithoutAJournal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := openStore(t, dir)
	obstacle := filepath.Join(dir, journalName)
	check(t, os.WriteFile(obstacle, nil, 0o600))
	s.Append(&meter.Record{ID: "a", Time: noon})
	eventually(t, "memory is empty", func() bool { return s.Health().Held == 0 })
	wantRecords(t, s.Reader(), "a")
	if h := s.Health(); h.Durable || len(h.Problems) != 1 {
		t.Errorf("health: %+v", h)
	}

	check(t, os.Remove(obstacle))
	eventually(t, "records are durable", func() bool { return s.Health().Durable })
}

func TestOneGatewayForADataDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	openStore(t, dir)
	_, err := Open(dir, quiet)
	wantError(t, err, "another gateway is using")
}

func TestAnUnusableLedgerIsRefused(t *testing.T) {
	t.Parallel()
	newer := usedDir(t)
	outsider(t, newer, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`)
	garbage := t.TempDir()
	check(t, os.WriteFile(filepath.Join(garbage, databaseName), []byte(strings.Repeat("junk", 500)), 0o600))

	for dir, want := range map[string]string{newer: "newer Sluice (schema version 999", garbage: "not a database"} {
		_, err := Open(dir, quiet)
		wantError(t, err, want)
		_, err = OpenReader(dir)
		wantError(t, err, want)
	}
}

func TestReadingCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "absent")} {
		_, err := OpenReader(path)
		wantError(t, err, "there is no ledger in")
	}
	if made, err := os.ReadDir(dir); err != nil || len(made) > 0 {
		t.Errorf("the directory has %v, %v", made, err)
	}
}

func TestAlarmIsLoudButRationed(t *testing.T) {
	var log strings.Builder
	a := alarm{log: slog.New(slog.NewTextHandler(&log, nil))}
	broken := Health{Problems: []string{"the disk is full"}}
	for _, step := range []struct {
		second int
		health Health
		want   string
	}{
		{0, Health{}, ""},
		{1, broken, "ERROR"},
		{2, broken, ""},
		{11, broken, "ERROR"},
		{12, Health{}, "working again"},
		{13, Health{Dropped: 3}, ""},
		{21, Health{Dropped: 3}, "dropped=3"},
		{40, Health{Dropped: 3}, ""},
	} {
		log.Reset()
		a.observe(step.health, noon.Add(time.Duration(step.second)*time.Second))
		if got := log.String(); !strings.Contains(got, step.want) || step.want == "" && got != "" {
			t.Errorf("second %d: logged %q, want %q", step.second, got, step.want)
		}
	}
}
