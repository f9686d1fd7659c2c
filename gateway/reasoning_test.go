package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

// sealedForm is how one dialect gives out reasoning that only its maker can read, and how a client sends it back.
type sealedForm struct{ path, reply, events, replay string }

var sealedForms = map[string]sealedForm{
	"encrypted reasoning": {
		responsesPath,
		`{"id":"resp_1","status":"completed","output":[{"type":"reasoning","summary":[],"encrypted_content":"SEAL"}]}`,
		`{"type":"response.output_item.done","item":{"type":"reasoning","encrypted_content":"SEAL"}}|{"type":"response.completed","response":{"status":"completed"}}`,
		`"store":false,"input":[{"type":"reasoning","encrypted_content":"SEAL"},{"role":"user","content":"Go on."}]`,
	},
	"signed thinking": {
		messagesPath,
		`{"content":[{"type":"thinking","thinking":"Hm.","signature":"SEAL"}],"stop_reason":"end_turn"}`,
		`{"type":"content_block_delta","delta":{"type":"signature_delta","signature":"SEAL"}}|{"type":"message_stop"}`,
		`"messages":[{"role":"assistant","content":[{"type":"thinking","thinking":"Hm.","signature":"SEAL"}]},{"role":"user","content":"Go on."}]`,
	},
	"redacted thinking": {
		messagesPath,
		`{"content":[{"type":"redacted_thinking","data":"SEAL"}],"stop_reason":"end_turn"}`,
		`{"type":"content_block_start","content_block":{"type":"redacted_thinking","data":"SEAL"}}|{"type":"message_stop"}`,
		`"messages":[{"role":"assistant","content":[{"data":"SEAL","type":"redacted_thinking"}]},{"role":"user","content":"Go on."}]`,
	},
	"a thought signature": {
		chatPath,
		`{"choices":[{"message":{"tool_calls":[{"extra_content":{"google":{"thought_signature":"SEAL"}}}]},"finish_reason":"stop"}]}`,
		`{"choices":[{"delta":{"content":"Hm.","extra_content":{"google":{"thought_signature":"SEAL"}}},"finish_reason":"stop"}]}|[DONE]`,
		`"messages":[{"role":"assistant","tool_calls":[{"extra_content":{"google":{"thought_signature":"SEAL"}}}]},{"role":"tool","content":"ok"}]`,
	},
}

var sealPattern = regexp.MustCompile(`sealed-by-(\w+)`)

// account is a provider that refuses reasoning which another account has sealed. It holds a request that says "hold".
func (f sealedForm) account(t *testing.T, ownedBy, name string, held gate) *gatewaytest.Backend {
	return gatewaytest.Scripted(t, ownedBy, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer := replying(http.StatusOK, strings.ReplaceAll(f.reply, "SEAL", "sealed-by-"+name))
		if strings.Contains(string(body), streamed) {
			answer = emitting("data: " + strings.NewReplacer("SEAL", "sealed-by-"+name, "|", "\n\ndata: ").Replace(f.events) + "\n\n")
		}
		switch maker := sealPattern.FindSubmatch(body); {
		case maker != nil && string(maker[1]) != name && ownedBy != "vllm":
			replying(http.StatusBadRequest, `{"error":{"message":"It could not be verified.","code":"unreadable"}}`)(w, r)
		case strings.Contains(string(body), "hold"):
			held.then(answer)(w, r)
		default:
			answer(w, r)
		}
	})
}

func (f sealedForm) request(maker string, members ...string) string {
	replay := strings.ReplaceAll(f.replay, "SEAL", "sealed-by-"+maker)
	if maker == "" {
		replay = strings.ReplaceAll(f.replay, "SEAL", "")
	}
	return "{" + strings.Join(append(members, `"model":"m"`, replay), ",") + "}"
}

func (f sealedForm) sendLater(g rig, body string) <-chan gatewaytest.Reply {
	reply := make(chan gatewaytest.Reply, 1)
	go func() { reply <- g.Post(f.path, body) }()
	return reply
}

const twoAccounts = `models: {m: {backends: [{url: %q, name: a, max_concurrency: 1}, {url: %q, name: b, max_concurrency: 1}]}}`

func TestSealedReasoningWaitsForTheAccountThatMadeIt(t *testing.T) {
	t.Parallel()
	for name, form := range sealedForms {
		for _, stream := range []string{streamed, `"stream":false`} {
			t.Run(name+" "+stream, func(t *testing.T) {
				t.Parallel()
				held := make(gate)
				accounts := map[string]*gatewaytest.Backend{"a": form.account(t, "acme", "a", held), "b": form.account(t, "acme", "b", held)}
				g := start(t, twoAccounts, accounts["a"].URL, accounts["b"].URL)
				maker := sealPattern.FindStringSubmatch(answered(t, g.Post(form.path, form.request("", stream))).Body)[1]

				busy := form.sendLater(g, form.request(maker, `"user":"hold"`))
				g.awaitSeen(accounts[maker], 2)
				replay := form.sendLater(g, form.request(maker))
				g.await("the replay waits, or is answered", func() bool { return g.Status().Models[0].Queued+len(replay) > 0 })
				close(held)
				answered(t, <-busy)
				answered(t, <-replay)
				equal(t, "deliveries", len(accounts["a"].Requests())+len(accounts["b"].Requests()), 3)
			})
		}
	}
}

func TestSealedReasoningOfAnUnknownMakerFindsItsAccount(t *testing.T) {
	t.Parallel()
	form := sealedForms["encrypted reasoning"]
	a, b := form.account(t, "acme", "a", nil), form.account(t, "acme", "b", nil)
	g := start(t, twoAccounts, a.URL, b.URL)
	for _, maker := range []string{"a", "b"} {
		equal(t, "the backend", g.Record(answered(t, g.Post(form.path, form.request(maker))).ID()).Backend, maker)
	}
	refused(t, g.Post(form.path, form.request("stranger")), http.StatusBadRequest, "unreadable")
}

func TestSealedReasoningIsNotRefusedForGoodWhileItsAccountIsDown(t *testing.T) {
	t.Parallel()
	form := sealedForms["encrypted reasoning"]
	accounts := map[string]*gatewaytest.Backend{"a": form.account(t, "acme", "a", nil), "b": form.account(t, "acme", "b", nil)}
	g := start(t, twoAccounts, accounts["a"].URL, accounts["b"].URL)
	maker := sealPattern.FindStringSubmatch(answered(t, g.Post(form.path, form.request(""))).Body)[1]
	accounts[maker].Close()
	for range 8 { // before its breaker opens, and after
		refused(t, g.Post(form.path, form.request(maker)), http.StatusServiceUnavailable, "no_backend")
	}
}

func TestSealedReasoningStaysWithTheModelThatMadeIt(t *testing.T) {
	t.Parallel()
	form := sealedForms["encrypted reasoning"]
	big, small := form.account(t, "acme", "big", nil), form.account(t, "acme", "small", nil)
	g := start(t, `models: {m: {backends: [%q], degrade_to: [small]}, small: {backends: [{url: %q, model: m}]}}`, big.URL, small.URL)
	order := func(level string) {
		equal(t, "the order", g.Do(http.MethodPut, g.AdminURL+"/api/v1/degrade", fmt.Sprintf(`{"model":"m","level":%q}`, level)).Status, http.StatusOK)
	}
	send := func(maker string) string { return answered(t, g.Post(form.path, form.request(maker))).Body }
	contains(t, "the first answer", send(""), "sealed-by-big")
	order("downshift")
	contains(t, "its replay", send("big"), "sealed-by-big")
	contains(t, "a new conversation", send(""), "sealed-by-small")
	order("auto")
	contains(t, "its replay", send("small"), "sealed-by-small")
	equal(t, "deliveries", len(big.Requests())+len(small.Requests()), 4)
}

// vLLM gives each thinking block a random signature, and never checks one.
func TestAnEnginesSignatureTiesARequestToNoReplica(t *testing.T) {
	t.Parallel()
	form, held := sealedForms["signed thinking"], make(gate)
	replicas := map[string]*gatewaytest.Backend{"a": form.account(t, "vllm", "a", held), "b": form.account(t, "vllm", "b", held)}
	g := start(t, twoAccounts, replicas["a"].URL, replicas["b"].URL)
	maker := sealPattern.FindStringSubmatch(answered(t, g.Post(form.path, form.request(""))).Body)[1]
	busy := form.sendLater(g, form.request(maker, `"user":"hold"`))
	g.await("one replica is busy", func() bool { return len(replicas["a"].Requests())+len(replicas["b"].Requests()) == 2 })
	answered(t, g.Post(form.path, form.request(maker)))
	close(held)
	answered(t, <-busy)
}
