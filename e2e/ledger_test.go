//go:build unix

package e2e

import (
	"database/sql"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/sluice-gateway/sluice/internal/ops/status"
)

// lockLedger holds the write lock, as a forgotten sqlite3 shell would.
func (s site) lockLedger() (unlock func()) {
	s.t.Helper()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(s.dataDir, "ledger.db")+"?_txlock=immediate&_pragma=busy_timeout(60000)")
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { db.Close() })
	lock, err := db.BeginTx(s.t.Context(), nil)
	if err != nil {
		s.t.Fatal(err)
	}
	return func() {
		if err := lock.Rollback(); err != nil {
			s.t.Fatal(err)
		}
	}
}

func (g *gateway) waitForRecovery() {
	g.t.Helper()
	g.waitForLog("the journal and the ledger are working again")
	g.waitForStatus("the ledger has caught up", func(s status.Status) bool {
		return s.Ledger.Durable && len(s.Ledger.Problems) == 0 && s.Ledger.Backlog == 0
	})
}

func TestLockedLedger(t *testing.T) {
	t.Parallel()
	s := simulatedSite(t)
	g := s.serve()
	unlock := s.lockLedger()

	ids := g.answers("sim", 5)
	g.waitForLog(`level=ERROR msg="trouble keeping cost records"`)
	ids = append(ids, g.answers("sim", 5)...)
	wantText(t, g.status(), "records are durable; 10 in the journal", "PROBLEM: records are not reaching the ledger", "locked")

	unlock()
	g.waitForRecovery()
	wantAnswered(t, records(t, "--admin", g.adminURL), ids)
	g.stop()
}

func TestStopAndStartWithALockedLedger(t *testing.T) {
	t.Parallel()
	s := simulatedSite(t)
	g := s.serve()
	unlock := s.lockLedger()
	ids := g.answers("sim", 5)
	g.stop()
	wantText(t, g.log.String(), `msg="records stay in the journal until the next start" backlog=5`)

	g = s.serve()
	ids = append(ids, g.answers("sim", 5)...)
	g.waitForLog("trouble keeping cost records")
	unlock()
	g.waitForRecovery()
	wantAnswered(t, records(t, "--admin", g.adminURL), ids)
	g.stop()
}
