//go:build unix

package e2e

import (
	"net/http"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/policy"
)

// statusFor sends a team's request, and reads the whole reply.
func (g *gateway) statusFor(team string) int {
	g.t.Helper()
	response, err := g.openAs(team, false, 8)
	if err != nil {
		g.t.Fatal(err)
	}
	_, _ = finish(response) // the status says enough
	return response.StatusCode
}

func TestAGatewayThatIsKilledWhilePostgreSQLIsDownForgetsNothing(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Start(t, pgtest.Options{})
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	s := newSite(t, `
ledger: %q
models: {sim: {backends: [%q], price: {input: 1, output: 2}}}
teams: {a: {keys: [sk-a], budget: {usd: 1, per: month}}, leaked: {keys: [sk-leaked]}, shed: {keys: [sk-shed]}}`, postgres.Database(t), backend.URL)
	g := s.serve()
	g.waitForStatus("the budget is counted", func(s status.Status) bool { return teamIn(s, "a").Budget.Counted })
	sluice(t, "keys", "revoke", policy.KeyOf("sk-leaked").ID(), "--admin", g.adminURL)
	sluice(t, "degrade", "sim", "shed", "--team", "shed", "--class", "standard", "--admin", g.adminURL)

	for round := range 2 {
		if got := g.statusFor("a"); got != http.StatusOK {
			t.Fatalf("in round %d the team got %d", round, got)
		}
		spent := teamIn(g.state(), "a").Budget.Spent
		if round == 0 {
			g.waitForStatus("the ledger has the record", func(s status.Status) bool { return s.Ledger.Backlog == 0 })
			postgres.Stop()
		}
		g.kill()
		g = s.serve()
		if got := teamIn(g.state(), "a").Budget.Spent; got != spent || spent == 0 {
			t.Errorf("after restart %d the team has spent $%s, want $%s", round+1, got, spent)
		}
		if leaked, shed := g.statusFor("leaked"), g.statusFor("shed"); leaked != http.StatusUnauthorized || shed == http.StatusOK {
			t.Errorf("after restart %d the revoked key gets %d, and the team that is shed %d", round+1, leaked, shed)
		}
	}
}
