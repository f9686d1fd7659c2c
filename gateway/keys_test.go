package gateway_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

func (g rig) keysAPI(method, rest, body string, headers ...string) gatewaytest.Reply {
	return g.Do(method, g.AdminURL+"/api/v1/keys"+rest, body, headers...)
}

func (g rig) makeKey(body string) (key status.Key) {
	g.t.Helper()
	reply := g.keysAPI(http.MethodPost, "", body)
	if err := json.Unmarshal([]byte(reply.Body), &key); err != nil || key.Secret == "" {
		g.t.Fatalf("got %d %s, want a key", reply.Status, reply.Body)
	}
	return key
}

func (g rig) askWith(secret string) gatewaytest.Reply {
	return g.Post(chatPath, chat("m", "hi"), "Authorization", "Bearer "+secret)
}

func (g rig) turnsAway(secret, why string) {
	g.t.Helper()
	reply := g.askWith(secret)
	refused(g.t, reply, 401, "invalid_api_key")
	contains(g.t, "the refusal", reply.Body, why)
}

func TestAKeyIsShownOnceAndLasts(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering, teamWith("org: x"))
	key := g.makeKey(`{"team":"a","name":"ci","expires":"90d"}`)
	r := g.Record(answered(t, g.askWith(key.Secret)).ID())
	equal(t, "team and key", r.Team+" "+r.Key, "a ci")
	g.awaitLogged(key.ID + " (ci) of team a was created")
	lacks(t, "the list and the log", g.keysAPI(http.MethodGet, "", "").Body+g.Log(), key.Secret)

	g.reload(oneReplica+teamWith("limits: {requests_per_minute: 9}"), backend.URL)
	g = g.restart()
	equal(t, "its team's new limit", numberIn(t, answered(t, g.askWith(key.Secret)), "X-Ratelimit-Limit-Requests"), 9)
	g.reload(oneReplica+twoTeams, backend.URL)
	g.turnsAway(key.Secret, "team that no longer exists")

	g.Shutdown(context.Background())
	stored, err := os.ReadFile(filepath.Join(g.DataDir, "ledger.db"))
	must(t, err)
	contains(t, "the ledger", string(stored), key.ID[len("key_"):])
	lacks(t, "the ledger", string(stored), key.Secret)
}

func TestRevocationsLastAndSaySo(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, "teams: {a: {keys: [{name: web/eu, key: "+teamKey+"}, "+otherKey+"]}}")
	made, brief := g.makeKey(`{"team":"a"}`), g.makeKey(`{"team":"a","expires":"200ms"}`)
	for _, ref := range []string{made.ID, "web%2Feu", "web%2Feu"} {
		contains(t, "the reply", g.keysAPI(http.MethodDelete, "/"+ref+"?reason=leaked", "").Body, `"state":"revoked"`)
	}
	g.awaitLogged("(web/eu) of team a was revoked")
	g.await("the brief key has expired", func() bool { return g.askWith(brief.Secret).Status != 200 })
	check := func() {
		g.turnsAway(made.Secret, "was revoked at")
		g.turnsAway(teamKey, "was revoked at")
		g.turnsAway(brief.Secret, "expired at")
		answered(t, g.Post(chatPath, chat("m", "hi"), "Authorization", "Bearer "+teamKey, "X-Api-Key", otherKey))
	}
	check()
	must(t, g.Reload())
	check()
	g = g.restart()
	check()
}

func TestMistakesWithKeys(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering, teamWith("org: x"))
	for body, want := range map[string]int{
		`{}`: 400, `{"team":"b"}`: 404, `{"team":"a","expiry":"1d"}`: 400, `{"team":"a","name":"a\nb"}`: 400,
		`{"team":"a","expires":"soon"}`: 400, `{"team":"a","expires":"2001-01-01"}`: 400, `{"team":"a","expires":"0s"}`: 400,
	} {
		equal(t, body, g.keysAPI(http.MethodPost, "", body).Status, want)
	}
	g.makeKey(`{"team":"a","name":"twin"}`)
	g.makeKey(`{"team":"other","name":"twin"}`)
	equal(t, "a name that two keys have", g.keysAPI(http.MethodDelete, "/twin", "").Status, 409)
	unknown := g.keysAPI(http.MethodDelete, "/"+teamKey, "")
	equal(t, "a secret in place of an id", unknown.Status, 404)
	lacks(t, "the error", unknown.Body, teamKey)

	g.reload(oneReplica+teamWith("org: x")+"\nadmin: {tokens: [{role: viewer, token: look}]}", backend.URL)
	viewer := []string{"Authorization", "Bearer look"}
	equal(t, "a viewer's list", g.keysAPI(http.MethodGet, "", "", viewer...).Status, 200)
	equal(t, "a viewer's key", g.keysAPI(http.MethodPost, "", `{"team":"a"}`, viewer...).Status, 403)
	equal(t, "a viewer's revocation", g.keysAPI(http.MethodDelete, "/twin", "", viewer...).Status, 403)
	g.reload(oneReplica, backend.URL)
	equal(t, "a key with no teams", g.keysAPI(http.MethodPost, "", `{"team":"default"}`).Status, 409)
}

func TestKeysWhileTheLedgerIsInTrouble(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, teamWith("org: x"))
	key := g.makeKey(`{"team":"a"}`)
	g.onLedger("ALTER TABLE shelves RENAME TO away")
	contains(t, "making a key", g.keysAPI(http.MethodPost, "", `{"team":"a","name":"unstored"}`).Body, "not_stored")
	g = g.restart()
	answered(t, g.askWith(teamKey))
	answered(t, g.askWith(key.Secret))

	g.onLedger("ALTER TABLE away RENAME TO shelves")
	g = g.restart()
	lacks(t, "the list", g.keysAPI(http.MethodGet, "", "").Body, "unstored")
}
