package quota

import (
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// headers is a reply's header.
type headers map[string]string

func (h headers) SetCanonical(name, value []byte) { h[string(name)] = string(value) }

func TestHeadersShowOnlyTheLimitsThatAreSet(t *testing.T) {
	r := newRig(t, nil, "limits: {tokens_per_minute: 60000}")
	request := r.request(`"max_tokens":990`)
	h, got := r.granted(request), headers{}
	r.finish(h, request)
	h.SetHeaders(got)
	same(t, "headers", len(got), 3)
	same(t, "limit", got["X-Ratelimit-Limit-Tokens"], "60000")
	same(t, "remaining", got["X-Ratelimit-Remaining-Tokens"], "59000")
	same(t, "reset", got["X-Ratelimit-Reset-Tokens"], "1s")
}

func TestAFailedCallUsesUpTheRateOnlyIfAnEngineHadIt(t *testing.T) {
	for _, tt := range []struct {
		attempts         Attempts
		requests, tokens int64
	}{
		{Attempts{PromptTokens: 100}, 10, 60000},
		{Attempts{TurnedAway: true, PromptTokens: 100}, 9, 60000},
		{Attempts{Delivered: true, PromptTokens: 100}, 9, 59900},
	} {
		r := newRig(t, nil, "limits: {requests_per_minute: 10, tokens_per_minute: 60000}")
		request := r.request(`"max_tokens":10`)
		r.granted(request).Settle(&meter.Record{ID: request.ID, Time: request.Arrival, Result: meter.Failed}, new(wire.Reply), tt.attempts)
		limits := r.Teams()[0].Limits
		same(t, "requests left", limits.RequestsPerMinute.Remaining, tt.requests)
		same(t, "tokens left", limits.TokensPerMinute.Remaining, tt.tokens)
	}
}

func TestAHoldExpiresUnlessItIsRenewed(t *testing.T) {
	r := newRig(t, nil, "limits: {concurrency: 2}")
	alive := r.granted(r.request(`"n":1`))
	r.granted(r.request(`"n":1`))
	for range 3 {
		r.clock.Advance(alive.silence)
		alive.Renew()
	}
	same(t, "requests that could start", r.Teams()[0].Limits.Concurrency.Remaining, 1)
}

func TestASpentBudgetAllowsCheaperModelsAndAtItsCeilingOnlyFreeOnes(t *testing.T) {
	r := newRig(t, nil, "budget: {usd: 1, per: month, when_spent: downshift, ceiling_usd: 1.001}")
	allowed := func() string {
		refusal := r.refused(wire.CodeBudgetSpent)
		same(t, "it may be downshifted", refusal.Downshift, true)
		var names []string
		for _, name := range []string{"dear", "cheap", "free"} {
			if refusal.Allows(r.model(name)) {
				names = append(names, name)
			}
		}
		return strings.Join(names, " ")
	}
	r.spendADollar()
	same(t, "below the ceiling", allowed(), "cheap free")

	request := r.request(`"max_tokens":990`)
	request.Model = r.model("cheap")
	r.finish(r.granted(request), request)
	same(t, "at the ceiling", allowed(), "free")
}

// relayTokens follows a stream of a token in each event, and returns the error that cuts it, if any.
func relayTokens(t *testing.T, h *Hold, reply *wire.Reply, tokens int) *wire.Error {
	for range tokens {
		if h.Due(reply) {
			if err := h.Grow(t.Context(), reply, func() {}); err != nil {
				return err
			}
		}
		reply.TokenEvents++
		reply.OutputBytes += 4
		if int64(reply.TokenEvents) > h.granted.Output {
			t.Fatalf("token %d was relayed on a hold for %d", reply.TokenEvents, h.granted.Output)
		}
	}
	return nil
}

func TestAStreamsHoldStaysAheadOfItUntilTheBudgetRunsOut(t *testing.T) {
	r := newRig(t, nil, "budget: {usd: 5, per: month}")
	same(t, "another request has the overdraft", r.granted(r.request(`"n":1`)).granted.Overdraft, true)
	request := r.request(`"stream":true`)
	h, reply := r.granted(request), wire.Chat.NewReply(request.Body)
	if held := r.budget().Held; held > dollar {
		t.Errorf("$%s is held before the stream begins", held)
	}
	err := relayTokens(t, h, &reply, 10_000)
	if err == nil || err.Code != wire.CodeBudgetSpent {
		t.Fatalf("the stream ended with %v", err)
	}
	same(t, "the output at the cut", h.OutputAtCut(), int64(reply.TokenEvents))
	if held := r.budget().Held; held < 5*dollar*9/10 || held > 5*dollar {
		t.Errorf("the stream was cut with $%s of $5 held", held)
	}
}

func TestAStreamByItselfTakesTheOverdraftAndIsNotCut(t *testing.T) {
	r := newRig(t, nil, "budget: {usd: 5, per: month}")
	request := r.request(`"stream":true`)
	reply := wire.Chat.NewReply(request.Body)
	if err := relayTokens(t, r.granted(request), &reply, 10_000); err != nil {
		t.Error(err.Message)
	}
}

func TestAModelThatBillsForMoreThanItStreamsIsNoLongerWatched(t *testing.T) {
	r := newRig(t, nil, "budget: {usd: 100, per: month}")
	for _, watched := range []bool{true, false} {
		request := r.request(`"stream":true`)
		h := r.granted(request)
		same(t, "watched", h.basis.estimate.Watched, watched)
		r.finish(h, request) // it is billed for 990 tokens, and showed none
	}
}

func TestACapThatAnEngineRefusesIsWithdrawn(t *testing.T) {
	r := newRig(t, nil, "budget: {usd: 50, per: month}")
	first := r.request(`"n":1`)
	overdrawn := r.granted(first)
	r.accounts["a"].waiting.noteCap(r.clock.Now()) // so that the next request need not wait
	request := r.request(`"n":1`)
	h := r.granted(request)
	same(t, "it is capped", h.Cap() > 0, true)
	reply := wire.Chat.NewReply(request.Body)
	for reason, want := range map[string]string{"stop": "", "length": "budget"} {
		reply.FinishReason = reason
		same(t, "an answer that ends with "+reason+" is cut by", h.CutBy(&reply), want)
	}

	same(t, "withdrawn for a backend's fault", h.WithdrawCap(&wire.Fault{Blame: wire.BlameBackend}), false)
	same(t, "the hold still does", h.Covers(request.Model, false), true)
	same(t, "withdrawn for the request's fault", h.WithdrawCap(&wire.Fault{Blame: wire.BlameRequest}), true)
	same(t, "the hold still does", h.Covers(request.Model, false), false)
	r.finish(overdrawn, first)
	if _, refusal := h.Take(t.Context(), request); refusal != nil || h.Cap() != 0 {
		t.Errorf("the second hold has the cap %d and the refusal %+v", h.Cap(), refusal)
	}
}

// requestSteps returns all that a request does for its team's limits and budget.
func requestSteps(t testing.TB, team string) func() {
	r := newRig(t, nil, team)
	prepared := r.request(`"n":1`)
	record := &meter.Record{ID: prepared.ID, Time: prepared.Arrival}
	h, reply, header := new(Hold), new(wire.Reply), new(fasthttp.ResponseHeader)
	ctx := t.Context()
	return func() {
		header.Reset()
		*h = Hold{}
		h.Begin(r.accounts["a"])
		if !h.Covers(prepared.Model, false) {
			request := *prepared // the gateway makes one on its stack
			if _, refusal := h.Take(ctx, &request); refusal != nil {
				t.Fatal(refusal.Err.Message)
			}
		}
		h.Settle(record, reply, Attempts{})
		r.NoteRecord(record)
		h.Publish()
		h.SetHeaders(header)
	}
}

var teamSettings = map[string]string{
	"none": "org: x",
	"all":  "limits: {requests_per_minute: 600, tokens_per_minute: 2000000, concurrency: 50}, budget: {usd: 5000, per: month}",
}

func TestARequestAllocatesNothing(t *testing.T) {
	for name, team := range teamSettings {
		same(t, name+": allocations", testing.AllocsPerRun(100, requestSteps(t, team)), 0)
	}
}

func BenchmarkQuotas(b *testing.B) {
	for name, team := range teamSettings {
		b.Run(name, func(b *testing.B) {
			steps := requestSteps(b, team)
			for b.Loop() {
				steps()
			}
		})
	}
}
