//go:build unix

package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// startPair runs two gateways that share only Redis, and waits until they hear each other.
func startPair(t *testing.T, yaml string, args ...any) (a, b rig, redis *redistest.Server) {
	t.Helper()
	redis = redistest.Start(t)
	yaml = "redis: " + redis.URL() + "\n" + yaml
	a, b = start(t, "name: a\n"+yaml, args...), start(t, "name: b\n"+yaml, args...)
	a.awaitPeer("b", true)
	b.awaitPeer("a", true)
	return a, b, redis
}

func (g rig) awaitPeer(name string, inStep bool) {
	g.t.Helper()
	g.await(fmt.Sprintf("%s is in step: %v", name, inStep), func() bool {
		return slices.Equal(g.Status().Sharing.Peers, []peers.Peer{{Name: name, InStep: inStep}})
	})
}

func (g rig) awaitLevel(level string) {
	g.t.Helper()
	g.await("the level is "+level, func() bool { return g.Status().Models[0].Level == level })
}

func TestOrdersReachEveryGatewayAndAnEndedOneStaysEnded(t *testing.T) {
	t.Parallel()
	a, b, redis := startPair(t, ladder, vllm(t, answering).URL, vllm(t, answering).URL)
	a.order("downshift")
	b.awaitLevel("downshift")
	equal(t, "at the other gateway", b.fate("a", "standard"), "downshift")

	b.Shutdown(context.Background())
	a.await("b has said goodbye", func() bool { return len(a.Status().Sharing.Peers) == 0 })
	a.order("auto")
	a.Gateway = a.Restart()
	b.Gateway = b.Restart()
	b.awaitLevel("normal")
	a.awaitPeer("b", true)
	equal(t, "where it was ended", a.fate("a", "standard"), "")

	redis.Kill()
	b.order("trim")
	a.await("status says that Redis is gone", func() bool { return !a.Status().Sharing.Connected })
	equal(t, "while Redis is gone", a.fate("a", "standard")+","+b.fate("a", "standard"), ",trim")
	redis.Restart()
	a.awaitLevel("trim")
}

func TestADrainReachesEveryGateway(t *testing.T) {
	t.Parallel()
	a, b, _ := startPair(t, twoReplicas, vllm(t, answering).URL, vllm(t, answering).URL)
	answeredByAdmin(t, a.Do(http.MethodPut, a.AdminURL+"/api/v1/drain", `{"backend":"a","drained":true}`))
	b.await("it is drained", func() bool { return b.replica().Drain != nil })
	answeredByAdmin(t, b.Do(http.MethodPut, b.AdminURL+"/api/v1/drain", `{"backend":"a","drained":false}`))
	a.await("it is restored", func() bool { return a.replica().Drain == nil })
}

func TestKeysAndRevocationsReachEveryGatewayAndLastThere(t *testing.T) {
	t.Parallel()
	a, b, redis := startPair(t, oneReplica+"teams: {a: {keys: [sk-a]}}", vllm(t, answering).URL)
	key := a.makeKey(`{"team":"a"}`)
	b.await("the key works", func() bool { return b.askWith(key.Secret).Status == http.StatusOK })
	answeredByAdmin(t, b.keysAPI(http.MethodDelete, "/"+key.ID, ""))
	a.await("the key is revoked", func() bool { return a.askWith(key.Secret).Status == http.StatusUnauthorized })
	redis.Kill()
	a.Gateway = a.Restart()
	a.turnsAway(key.Secret, "revoked")
}

func TestALearnedTemplateAndTheSaltReachEveryGateway(t *testing.T) {
	t.Parallel()
	backend := vllm(t, answering)
	a, b, redis := startPair(t, "models: {m: {backends: [%q], standardize: auto}}\nteams: {a: {keys: [sk-a]}, b: {keys: [sk-b]}}", backend.URL)
	sent := func(g rig, turn int) string {
		answered(t, g.Post(chatPath, clockedTurn(turn), "X-Api-Key", "sk-a"))
		return backend.Requests()[len(backend.Requests())-1].Body
	}
	for turn := range turnsToLearn {
		sent(a, turn)
	}
	id := b.awaitRules(1)[0].ID
	body := sent(b, 9)
	contains(t, "body", body, `"content":"`+shopAgent+`"`)
	contains(t, "body", body, "cache_salt")
	equal(t, "the same request from the other gateway", sent(a, 9), body)

	b.switchRule(id, false)
	a.await("the rule is off", func() bool { return a.Status().Rules[0].State == "off" })
	a.switchRule(id, true)
	b.await("the rule is on", func() bool { return b.Status().Rules[0].State == "on" })
	redis.Kill()
	b.Gateway = b.Restart()
	equal(t, "the same request after a restart, alone", sent(b, 9), body)
}

func TestALineRulesSwitchReachesEveryGateway(t *testing.T) {
	t.Parallel()
	a, b, _ := startPair(t, "models: {m: {backends: [%q], standardize: auto}}", vllm(t, answering).URL)
	a.switchRule(a.storeClockRule("default"), false)
	b.await("the rule is off", func() bool { rules := b.Status().Rules; return len(rules) == 1 && rules[0].State == "off" })
}

func TestAConversationFindsItsReplicaThroughAnyGateway(t *testing.T) {
	t.Parallel()
	a, b, _ := startPair(t, twoReplicas, vllm(t, answering).URL, vllm(t, answering).URL)
	indexed := func(g rig) string {
		backends := g.Status().Models[0].Backends
		return fmt.Sprint(backends[0].IndexedTokens, backends[1].IndexedTokens)
	}
	// Each prompt extends an earlier one, and so has another opening, which would hash to either replica.
	prompt := func(n, words int) string { return chat("m", fmt.Sprint(n, strings.Repeat(" the", words))) }
	var homes []string
	for n := range 12 {
		homes = append(homes, answered(t, a.Post(chatPath, prompt(n, 1000))).ID())
	}
	follows := func(g rig, words int) {
		t.Helper()
		g.await("the indexes agree", func() bool { return indexed(g) == indexed(a) })
		g.awaitIdle()
		var ids []string
		for n := range homes {
			ids = append(ids, answered(t, g.Post(chatPath, prompt(n, words))).ID())
		}
		for n, id := range ids {
			equal(t, "replica", g.Record(id).Backend, a.Record(homes[n]).Backend)
		}
	}
	follows(b, 1100)
	b.Gateway = b.Restart()
	follows(b, 1200)
}

func TestMaxConcurrencyIsOverAllGatewaysAndSplitWithoutRedis(t *testing.T) {
	t.Parallel()
	release := make(gate)
	backend := vllm(t, release.then(answering))
	a, b, redis := startPair(t, `models: {m: {backends: [{url: %q, max_concurrency: 2}]}}`, backend.URL)
	replies := []<-chan gatewaytest.Reply{a.send(chat("m", "1")), a.send(chat("m", "2"))}
	b.await("both seats are seen to be taken", func() bool { return b.replica().InFlight == 2 })
	replies = append(replies, b.send(chat("m", "3")), b.send(chat("m", "4")))
	b.awaitQueued(2)

	redis.Freeze()
	b.awaitPeer("a", false)
	b.awaitQueued(1)
	equal(t, "its share of the seats", b.replica().Concurrency, 1)
	redis.Thaw()
	b.await("all three are seen", func() bool { return b.replica().InFlight == 3 && b.replica().Concurrency == 2 })

	close(release)
	for _, reply := range replies {
		answered(t, <-reply)
	}
	a.awaitIdle()
	b.awaitIdle()
}

func TestAStoredResponseIsContinuedThroughAnotherGateway(t *testing.T) {
	t.Parallel()
	one, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100, OutputTokens: 2})
	two, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100, OutputTokens: 2})
	a, b, _ := startPair(t, twoReplicas+twoTeams, one.URL, two.URL)
	for n := range 4 {
		answered(t, b.follow(a.respond(fmt.Sprint(n), `"store":true`), teamKey))
	}
	equal(t, "deliveries", len(one.Requests())+len(two.Requests()), 8)
	refused(t, b.follow("resp_unknown", teamKey), http.StatusNotFound, "response_not_found")
}
