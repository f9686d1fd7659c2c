//go:build unix

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	agents     = 4
	agentTurns = 4
	firstTask  = "ahead"
)

// TestPrefixReuseOnVLLM sends untidy conversations to two real replicas, as they are and standardised.
func TestPrefixReuseOnVLLM(t *testing.T) {
	a, b := startEngine(t, vllm), startEngine(t, vllm)
	s := newSite(t, `
x-replica: &replica {reports_cache: true, max_concurrency: 1}
models:
  tiny: {backends: [{url: %q, name: a, <<: *replica}, {url: %q, name: b, <<: *replica}]}
teams:
  off: {keys: [off], standardize: off}
  safe: {keys: [safe]}
  auto: {keys: [auto], standardize: auto}`, a.url, b.url)
	g := s.serve()
	modes := []string{"off", "safe", "auto"}
	for _, mode := range modes {
		if mode == "auto" {
			// Templates are learned in the background, so one conversation goes ahead of the others.
			for turn := range agentTurns {
				sendStream(t, g, mode, firstTask, untidyTurn(agents, turn, rand.New(rand.NewPCG(2, 0))))
			}
			g.waitForStatus("a template is learned", func(s status.Status) bool {
				return slices.ContainsFunc(s.Rules, func(r status.Rule) bool { return r.Team == mode })
			})
		}
		random := rand.New(rand.NewPCG(1, 0))
		for turn := range agentTurns {
			var sent sync.WaitGroup
			for agent := range agents {
				body := untidyTurn(agent, turn, random)
				sent.Go(func() { sendStream(t, g, mode, strconv.Itoa(agent), body) })
				// Sending the second turns at once spreads the histories over both replicas.
				if turn != 1 {
					sent.Wait()
				}
			}
			sent.Wait()
		}
	}
	g.stop()

	records := s.records()
	slices.Reverse(records)
	if first := records[2*agents*agentTurns]; first.Tokens.Cached != 0 {
		t.Errorf("one team hit another's cache: %+v", first.Tokens)
	}
	records = slices.DeleteFunc(records, func(r meter.Record) bool { return r.Task == firstTask })
	hitRates := map[string]float64{}
	for i, mode := range modes {
		own := records[i*agents*agentTurns:][:agents*agentTurns]
		// From the third turn on, each history has settled on a replica.
		later := own[2*agents:]
		var prompt, cached int64
		var ttfts []time.Duration
		for _, r := range later {
			prompt, cached, ttfts = prompt+r.Tokens.Prompt, cached+r.Tokens.Cached, append(ttfts, r.TTFT.Value)
		}
		slices.Sort(ttfts)
		hitRates[mode] = float64(cached) / float64(prompt)
		t.Logf("%s: %d of %d tokens cached in turns 3 and 4, median TTFT %v; %s", mode, cached, prompt, ttfts[len(ttfts)/2].Round(time.Millisecond), describeTurns(own))
	}
	if hitRates["off"] > 0.1 || hitRates["auto"] < 0.8 {
		t.Errorf("the hit rates are %v", hitRates)
	}
	auto := records[2*agents*agentTurns:]
	last, holders := map[string]meter.Record{}, map[string]bool{}
	for i, r := range auto {
		before := last[r.Task]
		if last[r.Task] = r; i < 2*agents {
			continue
		}
		if holders[r.Backend] = true; r.Backend != before.Backend || r.Tokens.Cached < before.Tokens.Prompt-100 || r.MissCause != "" {
			t.Errorf("after %+v on %s came %+v on %s, which missed by %q", before.Tokens, before.Backend, r.Tokens, r.Backend, r.MissCause)
		}
	}
	if len(holders) != 2 {
		t.Errorf("the histories are on %v, so routing was not put to the test", holders)
	}
}

func describeTurns(records []meter.Record) string {
	var turns []string
	for _, r := range records {
		turns = append(turns, r.Backend+":"+r.MissCause)
	}
	return strings.Join(turns, " ")
}

// untidyTurn returns an agent's conversation so far, with a clock line and its tools in a new order.
func untidyTurn(agent, turn int, random *rand.Rand) []byte {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	messages := []message{{"system", fmt.Sprintf("Current time: 2026-03-01 09:%02d:%02d\n%s", turn, agent, strings.Repeat("Help the user with orders.\n", 12))}}
	for i := range 2*turn + 1 {
		messages = append(messages, message{[...]string{"user", "assistant"}[i%2], strings.Repeat(fmt.Sprintf("This is message %d of agent %d. ", i, agent), 4)})
	}
	var tools []json.RawMessage
	for _, i := range random.Perm(6) {
		tools = append(tools, fmt.Appendf(nil, `{"type":"function","function":{"name":"tool_%d","description":"Looks up an order.",`+
			`"parameters":{"type":"object","properties":{"order":{"type":"string","description":"The order's number."}}}}}`, i))
	}
	body, _ := json.Marshal(map[string]any{"model": "tiny", "stream": true, "max_tokens": 4, "messages": messages, "tools": tools}) // all of it encodes
	return body
}

func sendStream(t *testing.T, g *gateway, key, task string, body []byte) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, g.url+"/v1/chat/completions", bytes.NewReader(body)) // the URL is the gateway's own
	request.Header.Set("X-Api-Key", key)
	request.Header.Set("X-Sluice-Task", task)
	response, err := client.Do(request)
	if err != nil {
		t.Error(err)
		return
	}
	defer response.Body.Close()
	if reply, err := io.ReadAll(response.Body); err != nil || !bytes.HasSuffix(reply, []byte("[DONE]\n\n")) {
		t.Errorf("%s: %v, %s", response.Status, err, reply)
	}
}
