package gateway_test

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ledger"
)

func TestNotesAreNotTrustedOnceTheFirstReleaseHasUsedTheDataDirectory(t *testing.T) {
	t.Parallel()
	// That release removes this file when it starts, and may leave one of its own when it stops.
	for name, use := range map[string]func(path string) error{
		"it left no hours": os.RemoveAll,
		"it left hours":    func(path string) error { return os.WriteFile(path, []byte("[]"), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, _ := inFrontOf(t, answering, teamWith("budget: {usd: 1, per: month}"))
			g.Shutdown(context.Background())
			must(t, use(filepath.Join(g.DataDir, "hours.pending")))
			repair := g.hideTables()
			for range 2 {
				g = g.restart()
				equal(t, "the status for a key that may have been revoked", g.askWith(otherKey).Status, 503)
			}
			repair()
			g.await("the team is served", func() bool { return g.ask("m").Status == 200 })

			g.Shutdown(context.Background())
			g.hideTables()
			answered(t, g.restart().ask("m"))
		})
	}
}

func TestARestoredBackupRevivesNoKeyAndNoBudget(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, "teams: {a: {budget: {usd: 0.0033, per: month}, keys: [{name: leaked, key: sk-leaked}, "+teamKey+"]}}")
	answered(t, g.ask("m"))
	g.Records(1)
	backup := filepath.Join(t.TempDir(), "backup.db")
	reader, err := ledger.OpenReader(g.DataDir)
	must(t, err)
	must(t, errors.Join(reader.Backup(t.Context(), backup), reader.Close()))
	answered(t, g.ask("m"))
	equal(t, "a revocation", g.keysAPI(http.MethodDelete, "/leaked", "").Status, 200)
	g.Shutdown(context.Background())

	database := filepath.Join(g.DataDir, "ledger.db")
	for _, suffix := range []string{"-wal", "-shm"} {
		if err := os.Remove(database + suffix); !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
		}
	}
	must(t, os.Rename(backup, database))
	g = g.restart()
	g.turnsAway("sk-leaked", "was revoked at")
	equal(t, "the spending after the restore", g.team().Budget.Spent.String(), "0.0022")
	answered(t, g.ask("m"))

	g = g.restart()
	equal(t, "the spending after another start", g.team().Budget.Spent.String(), "0.0033")
	refused(t, g.ask("m"), 429, "insufficient_quota")
	g.Shutdown(context.Background())
	g.hideTables()
	equal(t, "the spending without the ledger", g.restart().team().Budget.Spent.String(), "0.0033")
}
