package gateway_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

var asTeam = []string{"X-Api-Key", teamKey}

// teamWith configures the team a, and another without bounds.
func teamWith(settings string) string {
	return "\nteams: {a: {keys: [" + teamKey + "], " + settings + "}, other: {keys: [" + otherKey + "]}}"
}

func (g rig) ask(model string, members ...string) gatewaytest.Reply {
	return g.Post(chatPath, chat(model, "hi", members...), asTeam...)
}

func (g rig) team() status.Team { return g.Status().Teams[0] }

// agreesWithLedger checks an idle team's budget against its n records.
func (g rig) agreesWithLedger(n int) {
	g.t.Helper()
	var spent meter.USD
	for _, r := range g.Records(n) {
		if r.Team == "a" {
			spent += r.Cost.Value.Total()
		}
	}
	g.await("the budget has counted $"+spent.String(), func() bool { return g.team().Budget.Spent >= spent })
	b := g.team().Budget
	equal(g.t, "spent and held", [...]meter.USD{b.Spent, b.Held}, [...]meter.USD{spent, 0})
}

func numberIn(t *testing.T, reply gatewaytest.Reply, header string) int {
	t.Helper()
	n, err := strconv.Atoi(reply.Header.Get(header))
	must(t, err)
	return n
}

func TestRateLimitsShowInHeadersAndRefuse(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering, teamWith("limits: {requests_per_minute: 2, tokens_per_minute: 1000000}"))
	for i, reply := range []gatewaytest.Reply{g.ask("m"), g.ask("m", streamed)} {
		equal(t, "limit of requests", numberIn(t, answered(t, reply), "X-Ratelimit-Limit-Requests"), 2)
		equal(t, "requests left", numberIn(t, reply, "X-Ratelimit-Remaining-Requests"), 1-i)
		equal(t, "limit of tokens", numberIn(t, reply, "X-Ratelimit-Limit-Tokens"), 1000000)
		contains(t, "reset", reply.Header.Get("X-Ratelimit-Reset-Tokens"), "s")
	}
	reply := g.ask("m")
	refused(t, reply, 429, "rate_limit_exceeded")
	equal(t, "requests left", numberIn(t, reply, "X-Ratelimit-Remaining-Requests"), 0)
	equal(t, "retry-after", numberIn(t, reply, "Retry-After"), (numberIn(t, reply, "Retry-After-Ms")+999)/1000)
	equal(t, "x-should-retry", reply.Header.Get("X-Should-Retry"), "")
	ended(t, g.Record(reply.ID()), meter.Rejected, "rate_limit_exceeded")
	equal(t, "requests at the backend", len(backend.Requests()), 2)

	answered(t, g.Post(messagesPath+"/count_tokens", chat("m", "hi"), asTeam...))
	equal(t, "another team's header", answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", otherKey)).Header.Get("X-Ratelimit-Limit-Requests"), "")
}

func TestTokensAreSettledByTheEnginesCount(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, teamWith("limits: {tokens_per_minute: 100}"))
	equal(t, "tokens left", numberIn(t, answered(t, g.ask("m")), "X-Ratelimit-Remaining-Tokens"), 0)
	refused(t, g.ask("m", `"max_tokens":1`), 429, "rate_limit_exceeded")
}

func TestConcurrencyOutlastsAReload(t *testing.T) {
	t.Parallel()
	held := make(gate)
	g, backend := inFrontOf(t, inTurn(held.midStream, answering), teamWith("limits: {concurrency: 1}"))
	open := g.stream(chat("m", "hi", streamed), asTeam...)
	g.reload(oneReplica+teamWith("org: new, limits: {concurrency: 1}"), backend.URL)
	refused(t, g.ask("m"), 429, "rate_limit_exceeded")
	close(held)
	open.rest()
	answered(t, g.ask("m"))
}

func TestABudgetForThreeCallsAndFortyAtOnce(t *testing.T) {
	t.Parallel()
	const callers, call = 40, meter.USD(0.01e9)
	for name, members := range map[string][]string{
		"with max_tokens": {`"max_tokens":1000`}, "with n": {`"max_tokens":250`, `"n":4`}, "without max_tokens": nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			held := make(gate)
			backend := vllm(t, held.then(replying(200, completion(`{"prompt_tokens":9,"completion_tokens":1000}`))))
			g := start(t, `models: {m: {backends: [%q], price: {input: 0, output: 10}}}`+teamWith("budget: {usd: 0.03, per: month}"), backend.URL)
			replies := make(chan gatewaytest.Reply, callers)
			for range callers {
				go func() { replies <- g.ask("m", members...) }()
			}
			g.awaitSeen(backend, map[bool]int{true: 1, false: 3}[members == nil])
			close(held)
			answers := 0
			for range callers {
				if reply := <-replies; reply.Status == 200 {
					answers++
				} else {
					refused(t, reply, 429, "insufficient_quota")
				}
			}
			equal(t, "answers", answers, 3)
			reply := g.ask("m", members...)
			refused(t, reply, 429, "insufficient_quota")
			contains(t, "body", reply.Body, `"type":"insufficient_quota"`)
			equal(t, "x-should-retry", reply.Header.Get("X-Should-Retry"), "false")
			equal(t, "spent", g.team().Budget.Spent, 3*call)
			g.agreesWithLedger(callers + 1)
		})
	}
}

func TestAnAmpleBudgetThrottlesNobody(t *testing.T) {
	t.Parallel()
	held := make(gate)
	g, backend := inFrontOf(t, held.then(answering), teamWith("budget: {usd: 10, per: month}"))
	var replies []<-chan gatewaytest.Reply
	for range 20 {
		replies = append(replies, g.send(chat("m", "hi"), asTeam...), g.send(chat("m", "hi", `"max_tokens":1000000000`), asTeam...))
	}
	g.awaitSeen(backend, len(replies))
	close(held)
	for _, reply := range replies {
		answered(t, <-reply)
	}
}

func TestFailuresAndCancellationsReleaseTheirHolds(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, inTurn(replying(500, "{}"), replying(400, "{}"), cutting(token("Hel")), stalling(token("Hel")), answering),
		teamWith("limits: {concurrency: 1}, budget: {usd: 1, per: month}"))
	equal(t, "status of a failure", g.ask("m").Status, 502)
	equal(t, "status of a mistake", g.ask("m").Status, 400)
	contains(t, "a cut stream", g.ask("m", streamed).Body, "backend_error")
	open := g.stream(chat("m", "hi", streamed), asTeam...)
	open.next()
	open.leave()
	ended(t, g.Record(open.id), meter.Cancelled, "client_closed_request")
	answered(t, g.ask("m"))
	g.agreesWithLedger(5)
	equal(t, "concurrency", *g.team().Limits.Concurrency, status.Limit{Limit: 1, Remaining: 1})
}

func TestACallThatNoEngineServedUsesNoQuota(t *testing.T) {
	t.Parallel()
	held := make(gate)
	backend := vllm(t, inTurn(held.midStream, replying(429, "{}"), answering))
	g := start(t, oneSeat+"classes: {standard: {max_wait: 1ms}}"+teamWith("limits: {requests_per_minute: 1, tokens_per_minute: 10}"), backend.URL)
	open := g.stream(chat("m", "hi", streamed), "X-Api-Key", otherKey)
	untouched := func(reply gatewaytest.Reply, status int, code string) {
		t.Helper()
		refused(t, reply, status, code)
		equal(t, code+": requests and tokens left",
			[...]int{numberIn(t, reply, "X-Ratelimit-Remaining-Requests"), numberIn(t, reply, "X-Ratelimit-Remaining-Tokens")}, [...]int{1, 10})
	}
	untouched(g.ask("m", streamed), 503, "overloaded")
	untouched(g.ask("gpt-9"), 404, "model_not_found")
	close(held)
	open.rest()
	untouched(g.ask("m"), 503, "overloaded")
	answered(t, g.ask("m"))
}

func TestAFallbackIsCheckedAgainAndPricedAsServed(t *testing.T) {
	t.Parallel()
	const models = `
models:
  big: {backends: [%q], degrade_to: [forbidden, dear], ` + price + `}
  forbidden: {backends: [%[2]q], ` + price + `}
  dear: {backends: [%[2]q], price: {input: 0, output: 1000}}`
	held := make(gate)
	spare := vllm(t, held.then(answering))
	g := start(t, models+teamWith("models: [big, dear], budget: {usd: 50, per: month}"), vllm(t, replying(500, "{}")).URL, spare.URL)
	reply := g.send(chat("big", "hi", `"max_tokens":100`), asTeam...)
	g.awaitSeen(spare, 1)
	equal(t, "held", g.team().Budget.Held.String(), "0.1")
	close(held)
	servedBy(t, "the fallback", <-reply, "dear")
	equal(t, "spent", g.team().Budget.Spent.String(), "0.01")
	g.agreesWithLedger(1)
}

func TestASpentBudgetDownshiftsWhatIsEligible(t *testing.T) {
	t.Parallel()
	const models = `
models:
  big: {backends: [%q], degrade_to: [small], ` + price + `}
  small: {backends: [{url: %q, max_concurrency: 1}], price: {input: 0.1, output: 1}}`
	held := make(gate)
	big, small := vllm(t, answering), vllm(t, inTurn(held.midStream, answering, replying(400, "{}")))
	g := start(t, models+teamWith("budget: {usd: 0.001, per: month, when_spent: downshift}"), big.URL, small.URL)
	servedBy(t, "within the budget", g.ask("big"), "big")

	open := g.stream(chat("big", "hi", streamed), asTeam...)
	queued := g.send(chat("big", "hi"), asTeam...)
	g.awaitQueued(1)
	close(held)
	contains(t, "the first one past it", open.rest(), `"model":"small"`)
	waited := <-queued
	servedBy(t, "one that had to wait", waited, "small")
	equal(t, "its cause", g.Record(waited.ID()).DegradeCause, "budget")

	refused(t, g.Post(chatPath, chat("big", "hi"), "X-Api-Key", teamKey, "X-Sluice-Degrade", "never"), 429, "insufficient_quota")
	refused(t, g.Post(chatPath, chat("big", "hi"), "X-Api-Key", teamKey, "X-Sluice-Class", "batch"), 429, "insufficient_quota")
	refused(t, g.ask("big"), 429, "insufficient_quota") // the small model will not take it
	equal(t, "requests at the big model", len(big.Requests()), 1)
	g.agreesWithLedger(6)
}

func TestASpentBudgetNeverMovesToADearerModel(t *testing.T) {
	t.Parallel()
	const models = `
models:
  big: {backends: [%q], degrade_to: [dear, small], ` + price + `}
  dear: {backends: [%q], price: {input: 30, output: 150}}
  small: {backends: [%q], tools: false, price: {input: 0.1, output: 1}}`
	dear := vllm(t, answering)
	g := start(t, models+teamWith("budget: {usd: 0.001, per: month, when_spent: downshift}"), vllm(t, answering).URL, dear.URL, vllm(t, answering).URL)
	servedBy(t, "within the budget", g.ask("big"), "big")
	servedBy(t, "past it", g.ask("big"), "small")
	refused(t, g.ask("big", `"tools":[{"function":{"name":"f"}}]`), 429, "insufficient_quota")
	equal(t, "requests at the dear model", len(dear.Requests()), 0)
}

func TestASpentBudgetTriesEachSmallerModel(t *testing.T) {
	t.Parallel()
	const models = `
models:
  big: {backends: [%q], degrade_to: [broken, small], ` + price + `}
  broken: {backends: [%q], price: {input: 0.1, output: 1}}
  small: {backends: [%q], price: {input: 0.1, output: 1}}`
	g := start(t, models+teamWith("budget: {usd: 0.001, per: month, when_spent: downshift}"),
		vllm(t, answering).URL, vllm(t, replying(500, "{}")).URL, vllm(t, inTurn(answering, replying(500, "{}"))).URL)
	servedBy(t, "within the budget", g.ask("big"), "big")
	servedBy(t, "past it", g.ask("big"), "small")
	refused(t, g.ask("big"), 502, "backend_error") // both fail
	g.agreesWithLedger(3)
}

func TestUsageIsTheCallersOwn(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, "timezone: Asia/Kolkata", teamWith("limits: {concurrency: 3}, budget: {usd: 5, per: month}"))
	answered(t, g.ask("m"))
	answered(t, g.ask("m", streamed))
	answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", otherKey))
	g.Records(3)
	usage := func(key string) string {
		return answered(t, g.Do(http.MethodGet, g.URL+"/v1/usage?team=a", "", "X-Api-Key", key)).Body
	}

	own := usage(teamKey)
	equal(t, "valid JSON", json.Valid([]byte(own)), true)
	const sums = `"requests":2,"answers":2,"prompt_tokens":2000,"cached_tokens":0,"uncached_tokens":2000,"output_tokens":20,"cost_usd":0.0022`
	equal(t, "sums, in all and for the model", strings.Count(own, sums), 2)
	for _, part := range []string{
		`"team":"a"`, `-01T00:00:00+05:30"`, `"spent_usd":0.0022,"held_usd":0,"remaining_usd":4.9978,"counted":true`,
		`"tokens_per_minute":null,"concurrency":{"limit":3,"remaining":3}`,
	} {
		contains(t, "usage", own, part)
	}
	for _, part := range []string{`"team":"other"`, fmt.Sprintf(`"cost_usd":%s,`, usualCost), `"budget":null`} {
		contains(t, "the other team's usage", usage(otherKey), part)
	}
	refused(t, g.Do(http.MethodGet, g.URL+"/v1/usage", ""), 401, "invalid_api_key")
}
