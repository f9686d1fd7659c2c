package ledger

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
)

func TestAPostgreSQLThatIsSetUpWronglyIsRefused(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Options{Password: "hunter2", TLS: true})
	good, newer := server.Database(t)+"?connect_timeout=60", server.Database(t)+"?connect_timeout=60"
	w, _ := idleLedger(t, Location{URL: newer})
	_, err := w.db.ExecContext(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE); CREATE USER guest PASSWORD 'hunter2'`)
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
		s, err := Location{DataDir: t.TempDir(), URL: url}.Open(quiet)
		if err == nil {
			err = fmt.Errorf("opened with %v, %w", s.Health().Problems, s.Close(t.Context()))
		}
		if wantError(t, err, want); !strings.Contains(err.Error(), "ledger") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error is %v", err)
		}
		_, _, err = Probe(t.Context(), url)
		wantError(t, err, want)
	}
	_, _, err = Probe(t.Context(), good+"&default_transaction_read_only=on")
	wantError(t, err, "read-only")
}

func TestAnAbsentPostgreSQLOnlyBuildsABacklog(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Options{})
	at := Location{DataDir: t.TempDir(), URL: server.Database(t)}
	server.Stop()
	s, err := at.Open(quiet)
	check(t, err)
	defer func() { check(t, s.Close(t.Context())) }()

	var want []string
	outlast := func(id string, mend func()) {
		s.Append(new(answerAt(id, noon, "")))
		eventually(t, "the absence shows", func() bool { return strings.Contains(fmt.Sprint(s.Health().Problems), "no connection to PostgreSQL") })
		_, err := s.Reader().ShelvesChanged(t.Context())
		if wantError(t, err, "no connection to PostgreSQL"); strings.Count(err.Error(), "connection refused") > 1 {
			t.Errorf("the error repeats itself: %v", err)
		}
		mend()
		eventually(t, "it recovers", func() bool { h := s.Health(); return h.Backlog == 0 && len(h.Problems) == 0 })
		want = append(want, id)
		wantRecords(t, s.Reader(), want...)
	}
	outlast("at the start", func() { server.Start(t) })
	server.Stop()
	outlast("stopped", func() { server.Start(t) })
	check(t, s.CatchUp(t.Context()))
	server.Freeze(t)
	outlast("frozen", server.Thaw)

	// Nothing probes for this one, and its pool has a connection from before the restart.
	r := at.reader(t)
	wantRecords(t, r, want...)
	server.Stop()
	time.Sleep(staleAfter)
	server.Start(t)
	wantRecords(t, r, want...)
}
