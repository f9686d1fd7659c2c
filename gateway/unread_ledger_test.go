package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice-gateway/sluice/policy"
)

// hideTables makes the ledger unreadable, as damage does.
func (g rig) hideTables() (repair func()) {
	g.onLedger("ALTER TABLE shelves RENAME TO shelves_away; ALTER TABLE sums RENAME TO sums_away")
	return func() { g.onLedger("ALTER TABLE shelves_away RENAME TO shelves; ALTER TABLE sums_away RENAME TO sums") }
}

func TestARestartWithoutTheLedgerKeepsKeysRevocationsAndTheSalt(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering, "teams: {a: {keys: [{name: leaked, key: sk-leaked}, "+teamKey+"]}, other: {keys: ["+otherKey+"]}}")
	made, salt := g.makeKey(`{"team":"a"}`), saltSent(g, backend, teamKey)
	equal(t, "a revocation", g.keysAPI(http.MethodDelete, "/leaked", "").Status, 200)
	g.hideTables()
	g = g.restart()
	g.turnsAway("sk-leaked", "was revoked at")
	answered(t, g.askWith(made.Secret))
	equal(t, "the salt", saltSent(g, backend, teamKey), salt)
}

func TestChangesThatTheLedgerNeverTookOutlastARestartAndReachIt(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, "teams: {a: {keys: [{name: leaked, key: "+teamKey+"}]}}")
	repair := g.hideTables()
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := g.controls().Keys.Revoke(impatient, "leaked", "", "test")
	contains(t, "the revocation's error", fmt.Sprint(err), "not_stored")
	_, err = g.controls().Drains.Set(impatient, policy.Drain{Backend: g.replica().Name, Drained: true, By: "test"})
	contains(t, "the drain's error", fmt.Sprint(err), "not_stored")
	check := func() {
		t.Helper()
		g.turnsAway(teamKey, "was revoked at")
		equal(t, "the replica is drained", g.replica().Drain != nil, true)
	}
	g = g.restart()
	check()

	repair()
	g = g.restart()
	g.Shutdown(context.Background())
	must(t, os.RemoveAll(filepath.Join(g.DataDir, "facts.json")))
	g = g.restart()
	check()
}

func TestRestartsWithoutTheLedgerGrantTheBudgetOnce(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, teamWith("budget: {usd: 0.0022, per: month}"))
	answered(t, g.ask("m"))
	g.Records(1)
	repair := g.hideTables()
	g = g.restart()
	equal(t, "what the ledger had", g.team().Budget.Spent.String(), usualCost)
	answered(t, g.ask("m"))
	g = g.restart()
	equal(t, "that and the journal's", g.team().Budget.Spent.String(), "0.0022")
	refused(t, g.ask("m"), 429, "insufficient_quota")

	repair()
	g.await("the budget is counted", func() bool { return g.team().Budget.Counted })
	equal(t, "what the mended ledger has", g.team().Budget.Spent.String(), "0.0022")
}

func TestCallersWaitIfNeitherTheLedgerNorTheDataDirectoryKnowsOfThem(t *testing.T) {
	t.Parallel()
	for lost, unaffected := range map[string]int{"facts.json": 503, "spending.json": 200} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			g, _ := inFrontOf(t, answering, teamWith("budget: {usd: 1, per: month}"))
			g.Shutdown(context.Background())
			repair := g.hideTables()
			must(t, os.WriteFile(filepath.Join(g.DataDir, lost), []byte(`{"ledger":"led`), 0o600))
			g = g.restart()
			reply := g.ask("m")
			equal(t, "the status", reply.Status, 503)
			equal(t, "it says when to retry", reply.Header.Get("Retry-After") != "", true)
			equal(t, "the status for a team with no budget", g.askWith(otherKey).Status, unaffected)

			repair()
			g.await("the team is served", func() bool { return g.ask("m").Status == 200 })
		})
	}
}
