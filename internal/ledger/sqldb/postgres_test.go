package sqldb_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/restate"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestMain(m *testing.M) { ledgertest.Main(m) }

var check = ledgertest.Check

func TestAPostgreSQLThatIsSetUpWronglyIsRefused(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Options{Password: "hunter2", TLS: true})
	good, newer := server.Database(t)+"?connect_timeout=60", server.Database(t)+"?connect_timeout=60"
	w, _ := ledgertest.Idle(t, ledger.Location{URL: newer})
	_, err := w.DB.ExecContext(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE); CREATE USER guest PASSWORD 'hunter2'`)
	check(t, err)
	for url, want := range map[string]string{
		strings.Replace(good, "hunter2", "hunter23", 1):     "check the user, the password",
		strings.Replace(good, "test_", "absent_", 1):        "create the database first",
		strings.Replace(good, "sluice:", "guest:", 1):       "make the user the owner",
		good + "&sslmode=verify-full":                       "sslrootcert",
		newer:                                               "newer Sluice (schema version 999",
		good + "&sslmode=maybe&password=hunter2":            "sslmode",
		"postgres://127.0.0.1:1/hunter2@" + server.Addr:     "percent-encoded",
		"postgres://sluice:hunter2%@" + server.Addr + "/db": "percent-encoded",
	} {
		s, err := ledger.Location{DataDir: t.TempDir(), URL: url}.Open(ledgertest.Quiet)
		if err == nil {
			err = fmt.Errorf("opened with %v, %w", s.Health().Problems, s.Close(t.Context()))
		}
		if ledgertest.WantError(t, err, want); !strings.Contains(err.Error(), "ledger") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error is %v", err)
		}
		_, _, err = sqldb.Probe(t.Context(), url)
		ledgertest.WantError(t, err, want)
	}
	_, _, err = sqldb.Probe(t.Context(), good+"&default_transaction_read_only=on")
	ledgertest.WantError(t, err, "read-only")
}

func TestAnAbsentPostgreSQLOnlyBuildsABacklog(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Options{})
	at := ledger.Location{DataDir: t.TempDir(), URL: server.Database(t)}
	server.Stop()
	s, err := at.Open(ledgertest.Quiet)
	check(t, err)
	defer func() { check(t, s.Close(t.Context())) }()

	var want []string
	outlast := func(id string, mend func()) {
		s.Append(new(ledgertest.AnswerAt(id, ledgertest.Noon, "")))
		ledgertest.Eventually(t, "the absence shows", func() bool { return strings.Contains(fmt.Sprint(s.Health().Problems), "no connection to PostgreSQL") })
		_, err := kv.Version(t.Context(), s.KV())
		if ledgertest.WantError(t, err, "no connection to PostgreSQL"); strings.Count(err.Error(), "connection refused") > 1 {
			t.Errorf("the error repeats itself: %v", err)
		}
		mend()
		ledgertest.Eventually(t, "it recovers", func() bool { h := s.Health(); return h.Backlog == 0 && len(h.Problems) == 0 })
		want = append(want, id)
		ledgertest.WantRecords(t, s.Reader(), want...)
	}
	outlast("at the start", func() { server.Start(t) })
	server.Stop()
	outlast("stopped", func() { server.Start(t) })
	check(t, s.CatchUp(t.Context()))
	server.Freeze(t)
	outlast("frozen", server.Thaw)

	// Nothing probes for this one, and its pool has a connection from before the restart.
	r := ledgertest.Reader(t, at)
	ledgertest.WantRecords(t, r, want...)
	server.Stop()
	time.Sleep(sqldb.StaleAfter)
	server.Start(t)
	ledgertest.WantRecords(t, r, want...)
}

func TestGatewaysShareALedgerThroughPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	pooled := pgtest.Pooled(t, pgtest.Database(t))
	stores := []*ledger.Store{ledgertest.Store(t, ledger.Location{DataDir: t.TempDir(), URL: pooled}), ledgertest.Store(t, ledger.Location{DataDir: t.TempDir(), URL: pooled})}
	e := ledgertest.BusyWeeks(100)
	for i := range e.Records {
		stores[i%2].Append(&e.Records[i])
	}
	for _, s := range stores {
		kv.NewTable[[]byte]("secret").Put(s.KV(), "salt", []byte("\x00\xff"))
		check(t, s.AppendOutcomes(e.Outcomes))
		check(t, s.CatchUp(t.Context()))
	}
	won, err := stores[0].Claim(t.Context(), ledger.Claim{Key: "alert", Holder: "a", Lasts: time.Minute})
	check(t, err)
	check(t, restate.Run(t.Context(), stores[1].Reader().Editor("test"), restate.Request{Definition: meter.DefaultDefinition}, func(restate.Progress) {}))

	w, direct := ledgertest.Idle(t, ledger.Location{DataDir: t.TempDir()})
	e.Store(t, w)
	if got, want := ledgertest.Total(t, stores[0].Reader(), time.Time{}), ledgertest.Total(t, direct, time.Time{}); got != want || !won {
		t.Errorf("the claim gave %v, and the sums are\n%+v, want\n%+v", won, got, want)
	}

	absent, err := url.Parse(pooled)
	check(t, err)
	absent.Path = "/absent"
	_, err = ledger.Location{DataDir: t.TempDir(), URL: absent.String()}.Open(ledgertest.Quiet)
	ledgertest.WantError(t, err, "no such database")
}
func TestAnyTextCanBeStored(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		w, r := ledgertest.Idle(t, at)
		var e ledgertest.Events
		for i, task := range []string{"a\x00", "\uFFFD\"a\\x00\"", `'); --\`} {
			record := ledgertest.AnswerAt(fmt.Sprint(i), ledgertest.Noon, task)
			record.Model, record.ResponseID = task, task
			e.Records, e.Outcomes = append(e.Records, record), append(e.Outcomes, meter.Outcome{Team: "x", Task: task, Time: ledgertest.Noon, Success: new(true)})
		}
		e.Store(t, w)
		page, err := r.Records(t.Context(), ledger.Query{Model: "a\x00"})
		check(t, err)
		if total := ledgertest.Total(t, r, time.Time{}); total.PassedTasks != 3 || len(page.Data) != 1 || page.Data[0].Task != "a\x00" {
			t.Errorf("got %+v and %q", total.TaskSums, ledgertest.IDs(page))
		}
	})
}

func TestAnUnusableLedgerIsRefused(t *testing.T) {
	t.Parallel()
	newer := ledgertest.UsedDir(t)
	ledgertest.Outsider(t, newer, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`)
	garbage := t.TempDir()
	check(t, os.WriteFile(filepath.Join(garbage, sqldb.SQLiteFile), []byte(strings.Repeat("junk", 500)), 0o600))

	for dir, want := range map[string]string{newer: "newer Sluice (schema version 999", garbage: "not a database"} {
		_, err := ledger.Open(dir, ledgertest.Quiet)
		ledgertest.WantError(t, err, want)
		_, err = ledger.OpenReader(dir)
		ledgertest.WantError(t, err, want)
	}
}

// Released gateways refuse a higher version, and would migrate a lower one.
func TestTheSchemaHasTheVersionThatReleasedGatewaysKnow(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		_, r := ledgertest.Idle(t, at)
		want := 2
		if r.Shared() {
			want = 1
		}
		got, err := sqldb.Column[int](t.Context(), r.DB(), `SELECT max(version_id) FROM goose_db_version`)
		if err != nil || got[0] != want {
			t.Errorf("the version is %v (%v), want %d", got, err, want)
		}
	})
}
