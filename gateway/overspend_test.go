package gateway_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

// talker is an engine whose answers are as long as the prompt asks, as in "say 4000",
// or as max_tokens allows. A token is four bytes.
type talker struct {
	thinks   time.Duration // before it answers, so that calls overlap
	perEvent int           // tokens; 1 if it is 0
	hidden   bool          // nine tokens in ten are reasoning that it does not stream
	context  int           // it refuses a max_tokens that does not fit; 0 takes any
}

func (e talker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages  []struct{ Content string }
		Stream    bool
		N         int
		MaxTokens int `json:"max_tokens"`
	}
	_ = json.NewDecoder(r.Body).Decode(&request)
	length, reason, prompt := 10, "stop", 8+len(request.Messages[0].Content)/4
	// A gateway whose trial of cache_salt is slow to finish puts the team's marker before the prompt.
	_, asked, _ := strings.Cut(request.Messages[0].Content, "say ")
	_, _ = fmt.Sscanf(asked, "%d", &length)
	if e.context > 0 && prompt+request.MaxTokens > e.context {
		replying(400, `{"error":{"message":"max_tokens is too large"}}`)(w, r)
		return
	}
	if request.MaxTokens > 0 && request.MaxTokens < length {
		length, reason = request.MaxTokens, "length"
	}
	time.Sleep(e.thinks)
	choices := max(request.N, 1)
	usage := fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d}`, prompt, choices*length)
	if !request.Stream {
		replying(200, strings.Replace(completion(usage), "stop", reason, 1))(w, r)
		return
	}
	if e.hidden {
		length /= 10
	}
	w.Header().Set("Content-Type", "text/event-stream")
	const event = `data: {"model":"m","choices":[{"index":%d,"delta":{"content":%q},"finish_reason":%s}]}` + "\n\n"
	for step := cmp.Or(e.perEvent, 1); length > 0 && r.Context().Err() == nil; length -= step {
		for choice := range choices {
			fmt.Fprintf(w, event, choice, strings.Repeat("tok ", min(step, length)), "null")
		}
	}
	for choice := range choices {
		fmt.Fprintf(w, event, choice, "", `"`+reason+`"`)
	}
	emit(w, `data: {"model":"m","choices":[],"usage":`+usage+"}\n\n", doneEvent)
}

const (
	sonnetPrice = "{input: 3, output: 15}"
	talkerModel = "models: {m: {backends: [{url: %q, max_concurrency: 1000}], price: %s}}"
)

func (e talker) behind(t *testing.T, price, team string) rig {
	return start(t, talkerModel+teamWith(team), vllm(t, e.ServeHTTP).URL, price)
}

// atOnce sends n calls of the team together.
func (g rig) atOnce(n int, path, body string, headers ...string) []gatewaytest.Reply {
	replies := make([]gatewaytest.Reply, n)
	var callers sync.WaitGroup
	for i := range replies {
		callers.Go(func() { replies[i] = g.Post(path, body, append(headers, asTeam...)...) })
	}
	callers.Wait()
	return replies
}

// isWhole reports whether a client has an answer that the gateway does not say it has cut.
func isWhole(reply gatewaytest.Reply) bool {
	return reply.Status == 200 && reply.Header.Get("X-Sluice-Cut-By") == "" && !strings.Contains(reply.Body, `"error"`)
}

func countWhole(replies []gatewaytest.Reply) (n int) {
	for _, reply := range replies {
		if isWhole(reply) {
			n++
		}
	}
	return n
}

func spendingOf(records []meter.Record) (spent, dearest meter.USD) {
	for _, r := range records {
		spent, dearest = spent+r.Cost.Value.Total(), max(dearest, r.Cost.Value.Total())
	}
	return spent, dearest
}

// spentWithinOneCall checks that n calls used most of a budget, and passed it by one call at most.
func (g rig) spentWithinOneCall(n int, budget meter.USD) {
	g.t.Helper()
	if spent, dearest := spendingOf(g.Records(n)); spent < budget*9/10 || spent > budget+dearest {
		g.t.Errorf("$%s of $%s was spent, and the dearest call cost $%s", spent, budget, dearest)
	}
	g.agreesWithLedger(n)
}

const overlap = 300 * time.Millisecond

// This is not parallel: its hundreds of streams would starve the tests that have real deadlines.
func TestLongStreamsAtOncePassABudgetByOneCallAtMost(t *testing.T) {
	for name, tt := range map[string]struct {
		engine      talker
		price, body string
	}{
		"many tokens in an event": {talker{perEvent: 100}, "{input: 0.15, output: 0.6}", chat("m", "say 35000", streamed)},
		"several choices":         {talker{perEvent: 100}, "{input: 0.15, output: 0.3}", chat("m", "say 35000", streamed, `"n":2`)},
		"one token in an event":   {talker{}, "{input: 3, output: 60}", chat("m", "say 2000", streamed)},
		"reasoning that is not streamed": {
			talker{perEvent: 100, hidden: true}, "{input: 0.15, output: 0.6}", chat("m", "say 35000", streamed, `"reasoning_effort":"high"`),
		},
	} {
		t.Run(name, func(t *testing.T) {
			tt.engine.thinks = overlap
			g := tt.engine.behind(t, tt.price, "budget: {usd: 1, per: month}")
			for _, reply := range g.atOnce(300, chatPath, tt.body) {
				if reply.Status == 200 && !strings.HasSuffix(reply.Body, doneEvent) {
					contains(t, "the end of a cut stream", reply.Body[strings.LastIndex(reply.Body, "data: "):], `"code":"insufficient_quota"`)
				}
			}
			g.spentWithinOneCall(300, 1e9)
		})
	}
}

func TestAStreamThatCannotGrowEndsClearlyAndStopsItsEngine(t *testing.T) {
	t.Parallel()
	for path, event := range map[string]string{
		chatPath:      token("tok "),
		messagesPath:  "event: content_block_delta\ndata: " + `{"type":"content_block_delta","delta":{"text":"tok "}}` + "\n\n",
		responsesPath: "event: response.output_text.delta\ndata: " + `{"type":"response.output_text.delta","delta":"tok "}` + "\n\n",
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			held, stopped := make(gate), make(chan struct{})
			endless := func(w http.ResponseWriter, r *http.Request) {
				stalling(strings.Repeat(event, 3000))(w, r)
				close(stopped)
			}
			g, backend := inFrontOf(t, inTurn(answering, held.then(answering), endless), teamWith("budget: {usd: 0.02, per: month}"))
			answered(t, g.ask("m"))
			overdrawn := g.send(chat("m", "hi"), asTeam...)
			g.awaitSeen(backend, 2)

			reply := answered(t, g.Post(path, chat("m", "hi", streamed), asTeam...))
			<-stopped
			contains(t, "the last event", reply.Body[strings.LastIndex(reply.Body, "data: "):], `"code":"insufficient_quota"`)
			equal(t, "named error events", strings.Contains(reply.Body, "event: error"), path != chatPath)
			record := g.Record(reply.ID())
			ended(t, record, meter.Rejected, "insufficient_quota")
			equal(t, "output tokens", record.Tokens.Output, int64(strings.Count(reply.Body, "tok ")))
			close(held)
			answered(t, <-overdrawn)
			g.spentWithinOneCall(3, 0.02e9)
		})
	}
}

func TestShortCallsAtOnceAreAllServed(t *testing.T) {
	t.Parallel()
	for _, team := range []string{"budget: {usd: 5, per: month}", "limits: {tokens_per_minute: 100000}"} {
		for calls, kinds := range map[int][][]string{30: {nil, {streamed}}, 300: {nil, {`"max_tokens":32000`}, {streamed, `"max_tokens":32000`}}} {
			for _, members := range kinds {
				t.Run(fmt.Sprint(team, members, calls), func(t *testing.T) {
					t.Parallel()
					g := talker{thinks: overlap / 3}.behind(t, sonnetPrice, team)
					equal(t, "whole answers", countWhole(g.atOnce(calls, chatPath, chat("m", "hi", members...))), calls)
				})
			}
		}
	}
}

func TestLongUnstreamedAnswersUseUpABudgetWhole(t *testing.T) {
	t.Parallel()
	g := talker{thinks: overlap / 3}.behind(t, "{input: 0.15, output: 0.6}", "budget: {usd: 1, per: month}")
	for range 5 {
		answered(t, g.ask("m"))
	}
	for _, reply := range g.atOnce(300, chatPath, chat("m", "say 35000")) {
		if !isWhole(reply) {
			refused(t, reply, 429, "insufficient_quota")
		}
	}
	g.spentWithinOneCall(305, 1e9)
}

func TestATokenLimitHoldsAfterShortAnswers(t *testing.T) {
	t.Parallel()
	const limit, answer = 10_000, 8000
	for name, members := range map[string][]string{"streamed": {streamed, `"max_tokens":8000`}, "not streamed": {`"max_tokens":8000`}, "no max_tokens": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := talker{thinks: overlap / 3, perEvent: 4}.behind(t, sonnetPrice, "limits: {tokens_per_minute: 10000}")
			began := time.Now()
			for range 3 {
				answered(t, g.ask("m"))
			}
			replies := g.atOnce(100, chatPath, chat("m", "say 8000", members...))
			refilled, used := int64(limit*time.Since(began).Minutes()), int64(0)
			for _, r := range g.Records(103) {
				used += r.Tokens.Prompt + r.Tokens.Output
			}
			if used > limit+refilled+answer+100 || countWhole(replies) == 0 {
				t.Errorf("%d tokens were used, and %d answers are whole", used, countWhole(replies))
			}
		})
	}
}

func TestLargePromptsPassABudgetByOneCallAtMost(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]string{
		"a text document": `{"type":"text","media_type":"text/plain","data":"` + strings.Repeat("word ", 80_000) + `"}`,
		"a PDF":           `{"type":"url","url":"https://example.com/long.pdf"}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := vllm(t, func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(overlap)
				replying(200, `{"type":"message","content":[],"stop_reason":"end_turn","usage":{"input_tokens":80000,"output_tokens":0}}`)(w, r)
			})
			g := start(t, talkerModel+teamWith("budget: {usd: 0.5, per: month, strict: true}"), backend.URL, sonnetPrice)
			g.atOnce(20, messagesPath, `{"model":"m","max_tokens":100,"messages":[{"role":"user","content":[{"type":"document","source":`+source+`}]}]}`)
			spent, _ := spendingOf(g.Records(20))
			equal(t, "spent", spent.String(), "0.72")
		})
	}
}

func TestDownshiftingStopsAtACeiling(t *testing.T) {
	t.Parallel()
	const models = `
models:
  big: {backends: [%q], degrade_to: [small], ` + price + `}
  small: {backends: [%[1]q], price: {input: 0.1, output: 1}}`
	for ceiling, want := range map[string]string{"": "0.00209", ", ceiling_usd: 0.003": "0.00308"} {
		g := start(t, models+teamWith("budget: {usd: 0.001, per: month, when_spent: downshift"+ceiling+"}"), vllm(t, answering).URL)
		servedBy(t, "within the budget", g.ask("big"), "big")
		servedBy(t, "past it", g.ask("big"), "small")
		for range 30 {
			g.ask("big")
		}
		reply := g.ask("big")
		refused(t, reply, 429, "insufficient_quota")
		contains(t, "the refusal", reply.Body, "ceiling")
		equal(t, "spent", g.team().Budget.Spent.String(), want)
	}
}

// crowded returns a gateway on which a stalled call has the overdraft, so that others are soon capped.
func crowded(t *testing.T, engine talker, team string) (_ rig, _ *gatewaytest.Backend, release func()) {
	held := make(gate)
	backend := vllm(t, inTurn(held.then(answering), engine.ServeHTTP))
	g := start(t, talkerModel+"\nclasses: {standard: {max_wait: 1s}}"+teamWith(team), backend.URL, sonnetPrice)
	first := g.send(chat("m", "hi"), asTeam...)
	g.awaitSeen(backend, 1)
	release = sync.OnceFunc(func() {
		close(held)
		answered(t, <-first)
	})
	t.Cleanup(release)
	return g, backend, release
}

func TestAClientIsToldOnlyIfACapCutsItsAnswer(t *testing.T) {
	t.Parallel()
	for setting, team := range map[string]string{"budget": "budget: {usd: 1, per: month}", "tokens_per_minute": "limits: {tokens_per_minute: 60000}"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			g, backend, _ := crowded(t, talker{perEvent: 1000}, team)
			short := answered(t, g.ask("m"))
			contains(t, "what the engine got", backend.Requests()[1].Body, `"max_tokens":`)
			equal(t, "headers of a short answer", short.Header.Get("X-Sluice-Cut-By")+short.Header.Get("X-Sluice-Degraded"), "")

			long := answered(t, g.Post(chatPath, chat("m", "say 100000"), asTeam...))
			equal(t, "x-sluice-cut-by", long.Header.Get("X-Sluice-Cut-By"), setting)
			equal(t, "x-sluice-degraded", long.Header.Get("X-Sluice-Degraded"), "trim")
			equal(t, "the record's cause", g.Record(long.ID()).DegradeCause, "budget")

			stream := answered(t, g.Post(chatPath, chat("m", "say 100000", streamed, `"reasoning_effort":"low"`), asTeam...))
			contains(t, "a capped stream", stream.Body, "The answer was cut short")
			lacks(t, "a capped stream", stream.Body, doneEvent)
			equal(t, "its usage", g.Record(stream.ID()).UsageSource, meter.Reported)
		})
	}
}

func TestSomeRequestsAreNeverCapped(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		strict  bool
		members []string
		headers []string
	}{
		"a strict budget":                {strict: true},
		"x-sluice-degrade":               {headers: []string{"X-Sluice-Degrade", "never"}},
		"a stream with x-sluice-degrade": {members: []string{streamed}, headers: []string{"X-Sluice-Degrade", "never"}},
		"n_predict":                      {members: []string{`"max_tokens":10`, `"n_predict":-1`}},
		"a budget to reason":             {members: []string{`"max_tokens":100000`, `"thinking":{"type":"enabled","budget_tokens":99999}`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, backend, _ := crowded(t, talker{}, fmt.Sprintf("budget: {usd: 1, per: month, strict: %t}", tt.strict))
			refused(t, g.atOnce(1, chatPath, chat("m", "hi", tt.members...), tt.headers...)[0], 429, "rate_limit_exceeded")
			equal(t, "requests at the engine", len(backend.Requests()), 1)
		})
	}
}

func TestARequestGoesAgainWithoutACapThatItsEngineRefuses(t *testing.T) {
	t.Parallel()
	g, backend, release := crowded(t, talker{context: 1000}, "budget: {usd: 1, per: month}")
	reply := g.send(chat("m", "hi"), asTeam...)
	g.awaitSeen(backend, 2)
	release()
	answered(t, <-reply)
	lacks(t, "the second attempt", backend.Requests()[2].Body, "max_tokens")
}

func TestAPromptsHoldTightensToItsCount(t *testing.T) {
	t.Parallel()
	opening := "event: message_start\ndata: " + `{"type":"message_start","message":{"usage":{"input_tokens":10000}}}` + "\n\n" +
		"event: content_block_delta\ndata: " + `{"type":"content_block_delta","delta":{"text":"Hello"}}` + "\n\n"
	g := start(t, talkerModel+teamWith("budget: {usd: 1, per: month}"), vllm(t, stalling(opening)).URL, "{input: 3, output: 0}")
	response, err := g.Open(t.Context(), http.MethodPost, g.URL+messagesPath, chat("m", strings.Repeat("word ", 10_000), streamed), asTeam...)
	must(t, err)
	defer response.Body.Close()
	g.await("the count is held, and not the bytes", func() bool { return g.team().Budget.Held.String() == "0.03" })
}
