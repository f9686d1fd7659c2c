package gateway

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
	"github.com/sluice-gateway/sluice/policy"
)

func scannedForHold(t *testing.T, api *wire.API, members string) *wire.Request {
	var request wire.Request
	if err := request.Scan(api, []byte(`{"model":"m",`+members+"}")); err != nil {
		t.Fatal(err.Message)
	}
	return &request
}

func TestTheWorstCaseOfOutput(t *testing.T) {
	for _, tt := range []struct {
		api            *wire.API
		members        string
		context, worst int64
	}{
		{wire.Chat, `"max_tokens":100,"n":3`, 8192, 300},
		{wire.Chat, `"n":2`, 8192, 2 * 8192},
		{wire.Chat, `"max_tokens":9000000000000000000`, 0, assumedContext},
		{wire.Chat, `"max_tokens":200000`, 0, 200000},
		{wire.Chat, `"max_tokens":null`, 512, 512},
		{wire.Chat, `"max_tokens":300,"max_completion_tokens":1`, 512, 300},
		{wire.Chat, `"max_tokens":1,"n_predict":200,"n_cmpl":2`, 512, 400},
		{wire.Chat, `"max_tokens":1,"n_predict":-1`, 512, 512},
		{wire.Completions, `"prompt":["a","b"],"n":2,"max_tokens":10`, 0, 40},
		{wire.Completions, `"prompt":[1,2,3],"max_tokens":10,"best_of":5`, 0, 50},
		{wire.Embeddings, `"input":["a","b"]`, 0, 0},
	} {
		request := scannedForHold(t, tt.api, tt.members)
		if got := request.Sequences() * boundOutput(request, tt.context); got != tt.worst {
			t.Errorf("%s: got %d, want %d", tt.members, got, tt.worst)
		}
	}
}

func TestTheWorstCaseOfAPrompt(t *testing.T) {
	const context, continues = 200_000, `"previous_response_id":"resp_1","input":"hi"`
	for _, tt := range []struct {
		members             string
		stored, least, most int64
	}{
		{continues, 100_000, 100_000, 100_200},
		{continues, 0, context, context},
		{`"input":[{"role":"user","content":[{"type":"input_image","image_url":"https://example.com/a.png"}]}]`, 0, 3200, 3400},
		{`"input":[{"role":"user","content":[{"type":"input_file","file_id":"file_1"}]}]`, 0, context, context},
		{`"input":[{"role":"user","content":[{"type":"input_file","file_data":"data:application/pdf;base64,` + strings.Repeat("QUJD", 2000) + `"}]}]`, 0, 35_000, 36_000},
		{`"input":[{"role":"user","content":[{"type":"input_file","file_data":"https://example.com/a.pdf"}]}]`, 0, context, context},
		{`"input":"hi","text":{"format":{"schema":"` + strings.Repeat("x", 5000) + `"}}`, 0, 5000, 5200},
	} {
		request, prompt := scannedForHold(t, wire.Responses, tt.members), usage.Prompt{StoredContext: tt.stored}
		prompt.Bytes, prompt.Media = request.Prompt.Size()
		if got := boundPrompt(request, &prompt, context, scaledPicture); got < tt.least || got > tt.most {
			t.Errorf("%.100s: got %d, want %d to %d", tt.members, got, tt.least, tt.most)
		}
	}
}

func TestACapThatIsAddedFitsTheContextBesideThePrompt(t *testing.T) {
	open, limited := scannedForHold(t, wire.Chat, `"n":1`), scannedForHold(t, wire.Chat, `"max_tokens":5000`)
	pool := poolTraits{shortest: 8192, longest: 32768}
	got := [...]int64{longestCap(open, pool, 8000), longestCap(open, pool, 20000), longestCap(limited, pool, 20000), longestCap(open, poolTraits{hosted: true}, 8000)}
	if want := [...]int64{192, 0, 5000, longestHostedCap}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestACapGoesInTheFieldThatTheEngineReads(t *testing.T) {
	for _, tt := range []struct {
		api                 *wire.API
		host, members, want string
	}{
		{wire.Chat, "api.deepseek.com", `"n":1`, `"n":1,"max_tokens":7`},
		{wire.Chat, "api.openai.com", `"n":1`, `"n":1,"max_completion_tokens":7`},
		{wire.Chat, "api.openai.com", `"max_tokens":9`, `"max_tokens":7`},
		{wire.Chat, "vllm:8000", `"max_completion_tokens":9`, `"max_completion_tokens":7`},
		{wire.Responses, "vllm:8000", `"input":""`, `"input":"","max_output_tokens":7`},
		{wire.Messages, "api.anthropic.com", `"max_tokens":9`, `"max_tokens":7`},
	} {
		var out wire.Outgoing
		out.Begin(scannedForHold(t, tt.api, tt.members))
		x := exchange{hold: hold{plan: policy.Plan{Cap: 7}}}
		x.capOutput(&out, &member{Backend: &config.Backend{URL: config.URL{Host: tt.host}}})
		if got := string(bytes.Join(out.AppendPieces(nil), nil)); got != `{"model":"m",`+tt.want+"}" {
			t.Errorf("%s to %s: got %s", tt.members, tt.host, got)
		}
	}
}

func TestTokensAreHeldAtTheirDearestRates(t *testing.T) {
	price := &meter.Price{Rates: meter.Rates{
		Input: 3e9, CacheWrite: 4e9, CacheWrite1h: 6e9, AudioInput: meter.Some[meter.Rate](40e9), Output: 15e9, Reasoning: meter.Some[meter.Rate](20e9),
	}}
	tiers := map[string]*meter.Price{"flex": {Rates: meter.Rates{Input: 1e9, Output: 1e9}}, "priority": {Rates: meter.Rates{Input: 7e9, Output: 30e9}}}
	for want, p := range map[string]pricing{"6 20": {price: price}, "40 20": {price: price, audio: true}, "7 30": {price: price, tiers: tiers}} {
		var n policy.Need
		p.apply(&n, 1e6)
		if got := fmt.Sprint(n.Prompt.Cost, meter.USD(n.TokenCost*1e6)); got != want {
			t.Errorf("a million tokens in and out are held at $%s, want $%s", got, want)
		}
	}
}

// quotaSteps returns all that a request does for its team's limits and budget.
func quotaSteps(t testing.TB, settings string) func() {
	cfg, err := config.Parse("f", []byte("models: {m: {backends: [h:1], price: {input: 1, output: 1}}}\nteams: {a: {keys: [k], "+settings+"}}"), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	team, books := cfg.Teams[0], new(policy.Account)
	books.Configure(time.Now(), team.Limits, team.Budget, time.UTC)
	m := &model{Model: cfg.Models[0], pool: new(pool)}
	x := &exchange{
		g: new(Gateway), cfg: &snapshot{Config: cfg, accounts: map[string]account{"a": books}}, http: new(fasthttp.RequestCtx),
		api: wire.Chat, caller: &policy.Caller{Team: team}, class: cfg.Classes["standard"], asked: m, model: m, ticket: ticket{form: form{model: m}},
		draft: new(draft), record: meter.Record{ID: "req", Time: time.Now()}, exchangeRoom: new(exchangeRoom),
	}
	if err := x.draft.request.Scan(wire.Chat, []byte(`{"model":"m","messages":[{"role":"user","content":"hi"}]}`)); err != nil {
		t.Fatal(err)
	}
	return func() {
		x.http.Response.Header.Reset()
		x.hold = hold{}
		if err := x.holdQuota(new(failures)); err != nil {
			t.Fatal(err.Message)
		}
		x.settleQuota()
		x.g.quotas.noteRecord(&x.record)
	}
}

var quotaSettings = map[string]string{
	"none": "org: x",
	"all":  "limits: {requests_per_minute: 600, tokens_per_minute: 2000000, concurrency: 50}, budget: {usd: 5000, per: month}",
}

func TestQuotasAllocateNothing(t *testing.T) {
	for name, settings := range quotaSettings {
		if n := testing.AllocsPerRun(100, quotaSteps(t, settings)); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkQuotas(b *testing.B) {
	for name, settings := range quotaSettings {
		b.Run(name, func(b *testing.B) {
			steps := quotaSteps(b, settings)
			for b.Loop() {
				steps()
			}
		})
	}
}
