package gateway_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-gateway/sluice/meter"
)

func (g rig) restart() rig { return rig{g.Restart(), g.t} }

// onLedger runs SQL on a connection of its own, which keeps any lock until release.
func (g rig) onLedger(statements string) (release func()) {
	g.t.Helper()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(g.DataDir, "ledger.db")+"?_pragma=busy_timeout(20000)")
	must(g.t, err)
	db.SetMaxOpenConns(1)
	release = func() { db.Close() }
	g.t.Cleanup(release)
	_, err = db.Exec(statements)
	must(g.t, err)
	return release
}

func (g rig) awaitLogged(text string) {
	g.t.Helper()
	g.await("the log has "+text, func() bool { return strings.Contains(g.Log(), text) })
}

func TestSpendingAndAlertsOutlastARestart(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, teamWith("budget: {usd: 0.0044, per: month, alerts: [50%%, 100%%]}"))
	for range 3 {
		answered(t, g.ask("m"))
	}
	g.awaitLogged("Team a has reached 50% of its budget: it has spent $0.0022 of $0.0044")
	equal(t, "alerts", strings.Count(g.Log(), "of its budget"), 1)

	g = g.restart()
	equal(t, "spent", g.team().Budget.Spent.String(), "0.0033")
	answered(t, g.ask("m"))
	refused(t, g.ask("m"), 429, "insufficient_quota")
	g.awaitLogged("reached 100%")
	lacks(t, "the log", g.Log(), "reached 50%")
}

func TestWhatOnlyTheJournalHasIsCounted(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, teamWith("budget: {usd: 1, per: month}"))
	release := g.onLedger("BEGIN IMMEDIATE")
	answered(t, g.ask("m"))
	g.Shutdown(context.Background())
	release()
	equal(t, "spent", g.restart().team().Budget.Spent.String(), usualCost)
}

func TestALedgerInTroubleFailsNoRequest(t *testing.T) {
	t.Parallel()
	for name, sql := range map[string]struct{ harm, repair string }{
		"locked":     {"BEGIN IMMEDIATE", "SELECT 1"},
		"unreadable": {"ALTER TABLE sums RENAME TO away", "ALTER TABLE away RENAME TO sums"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, _ := inFrontOf(t, answering, teamWith("budget: {usd: 1, per: month}"))
			answered(t, g.ask("m"))
			g.Records(1)
			release := g.onLedger(sql.harm)
			answered(t, g.ask("m"))
			g = g.restart()
			answered(t, g.ask("m"))
			equal(t, "counted", g.team().Budget.Counted, false)

			release()
			g.onLedger(sql.repair)
			g.await("the budget is counted", func() bool { return g.team().Budget.Counted })
			g.agreesWithLedger(3)
		})
	}
}

func TestABudgetAddedUnderLoadCountsEachCallOnce(t *testing.T) {
	t.Parallel()
	const callers, each = 4, 50
	held := make(gate)
	g, backend := inFrontOf(t, inTurn(held.midStream, answering), teamWith("org: x"))
	open := g.stream(chat("m", "hi", streamed), asTeam...)
	answered(t, g.ask("m"))
	var load sync.WaitGroup
	for range callers {
		load.Go(func() {
			for range each {
				equal(t, "status", g.ask("m").Status, 200)
			}
		})
	}
	for _, per := range []string{"month", "week", "month"} {
		g.reload(oneReplica+teamWith("budget: {usd: 100, per: "+per+"}"), backend.URL)
		equal(t, "the earlier call is counted at once", g.team().Budget.Spent >= meter.USD(0.0011e9), true)
	}
	load.Wait()
	close(held)
	open.rest()
	g.agreesWithLedger(callers*each + 2)
}

func TestRaisingASpentBudgetLetsTheTeamGoOn(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering, teamWith("budget: {usd: 0.001, per: month}"))
	answered(t, g.ask("m"))
	refused(t, g.Post(messagesPath, chat("m", "hi"), asTeam...), 429, "insufficient_quota")
	g.reload(oneReplica+teamWith("budget: {usd: 0.002, per: month}"), backend.URL)
	answered(t, g.ask("m"))
	refused(t, g.ask("m"), 429, "insufficient_quota")
	g.agreesWithLedger(4)
}
