package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

// That a million distinct prompts level off in memory is tested in package cache.

func conversation(system, tools string, turns ...string) string {
	messages := fmt.Sprintf(`{"role":"system","content":%q}`, system)
	for i, text := range turns {
		messages += fmt.Sprintf(`,{"role":%q,"content":%q}`, [...]string{"user", "assistant"}[i%2], text)
	}
	return `{"model":"m","messages":[` + messages + `],"tools":[` + tools + "]}"
}

func TestABurstWithOneSystemPromptIsSpread(t *testing.T) {
	t.Parallel()
	const calls = 200
	held := make(gate)
	a, b := vllm(t, held.then(answering)), vllm(t, held.then(answering))
	g := start(t, twoReplicas, a.URL, b.URL)
	var replies []<-chan gatewaytest.Reply
	for i := range calls {
		replies = append(replies, g.send(conversation(strings.Repeat("Be kind. ", 400), "", fmt.Sprint("Question ", i))))
	}
	g.await("every call is at a backend", func() bool { return len(a.Requests())+len(b.Requests()) == calls })
	if onA := len(a.Requests()); onA < calls/4 || onA > calls*3/4 {
		t.Errorf("one replica has %d of %d calls", onA, calls)
	}
	equal(t, "in flight", g.replica().InFlight, len(a.Requests()))
	close(held)
	for _, reply := range replies {
		answered(t, <-reply)
	}
}

func TestConversationsAreToldApartAndKeptOnTheirReplicas(t *testing.T) {
	t.Parallel()
	for name, opening := range map[string]func(topic string) (tools, question string){
		"after the system prompt": func(topic string) (string, string) { return "", topic },
		"only in tools": func(topic string) (string, string) {
			return fmt.Sprintf(`{"type":"function","function":{"name":"f","description":%q}}`, topic), "hi"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			held := make(gate)
			a, b := vllm(t, held.then(answering)), vllm(t, held.then(answering))
			g := start(t, twoReplicas, a.URL, b.URL)
			say := func(topic string, more ...string) <-chan gatewaytest.Reply {
				tools, question := opening(strings.Repeat(topic, 2000))
				return g.send(conversation("Be kind.", tools, append([]string{question}, more...)...), "X-Sluice-Task", topic)
			}
			// Taken for one conversation, these would share a replica in spite of its load.
			cats, dogs := say("cats"), say("dogs")
			g.await("both have begun", func() bool { return len(a.Requests())+len(b.Requests()) == 2 })
			equal(t, "conversations on one replica", len(a.Requests()), 1)
			close(held)
			answered(t, <-cats)
			answered(t, <-dogs)

			var turns []string
			for range 4 {
				turns = append(turns, "Yes.", "Go on.")
				answered(t, <-say("dogs", turns...))
				answered(t, <-say("cats", turns...))
			}
			homes := map[string]bool{}
			for _, r := range g.Records(10) {
				homes[r.Task+" on "+r.Backend] = true
			}
			equal(t, fmt.Sprint("homes in ", homes), len(homes), 2)
		})
	}
}

func TestModelsOnOneReplicaShareItsSeats(t *testing.T) {
	t.Parallel()
	held := make(gate)
	backend := vllm(t, held.then(answering))
	g := start(t, `models: {m: {backends: [{url: %[1]q, max_concurrency: 1}]}, twin: {backends: [{url: %[1]q, model: m}]}}`, backend.URL)
	first := g.send(chat("m", "hi"))
	g.awaitSeen(backend, 1)
	second := g.send(chat("twin", "hi"))
	g.awaitQueued(1)
	close(held)
	answered(t, <-first)
	contains(t, "reply", answered(t, <-second).Body, `"model":"twin"`)
}
