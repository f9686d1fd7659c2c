package quota

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
	"github.com/sluice-gateway/sluice/policy"
)

func scanned(t testing.TB, api *wire.Dialect, members string) *wire.Request {
	var request wire.Request
	if err := request.Scan(api, []byte(`{"model":"m",`+members+"}")); err != nil {
		t.Fatal(err.Message)
	}
	return &request
}

func TestTheWorstCaseOfOutput(t *testing.T) {
	for _, tt := range []struct {
		api            *wire.Dialect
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
		r := Request{Body: scanned(t, tt.api, tt.members), Replicas: Replicas{LongestContext: tt.context}}
		if got := r.Body.Sequences() * r.mostOutput(); got != tt.worst {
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
		body := scanned(t, wire.Responses, tt.members)
		prompt := usage.PromptOf(body)
		prompt.StoredContext = tt.stored
		r := Request{Body: body, Prompt: &prompt, Replicas: Replicas{LongestContext: context}}
		if got := r.mostPrompt(scaledPicture); got < tt.least || got > tt.most {
			t.Errorf("%.100s: got %d, want %d to %d", tt.members, got, tt.least, tt.most)
		}
	}
}

func TestACapThatIsAddedFitsTheContextBesideThePrompt(t *testing.T) {
	open, limited := scanned(t, wire.Chat, `"n":1`), scanned(t, wire.Chat, `"max_tokens":5000`)
	own, hosted := Replicas{ShortestContext: 8192, LongestContext: 32768}, Replicas{Hosted: true}
	highest := func(body *wire.Request, replicas Replicas, prompt int64) int64 {
		return (&Request{Body: body, Replicas: replicas}).highestCap(prompt)
	}
	got := [...]int64{highest(open, own, 8000), highest(open, own, 20000), highest(limited, own, 20000), highest(open, hosted, 8000)}
	if want := [...]int64{192, 0, 5000, highestHostedCap}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTokensAreHeldAtTheirDearestRates(t *testing.T) {
	price := &meter.Price{Rates: meter.Rates{
		Input: 3e9, CacheWrite: 4e9, CacheWrite1h: 6e9, AudioInput: meter.Some[meter.Rate](40e9), Output: 15e9, Reasoning: meter.Some[meter.Rate](20e9),
	}}
	tiers := map[string]*meter.Price{"flex": {Rates: meter.Rates{Input: 1e9, Output: 1e9}}, "priority": {Rates: meter.Rates{Input: 7e9, Output: 30e9}}}
	for want, p := range map[string]pricing{"6 20": {price: price}, "40 20": {price: price, audio: true}, "7 30": {price: price, tiers: tiers}} {
		var e policy.Estimate
		p.apply(&e, 1e6)
		if got := fmt.Sprint(e.Prompt.Cost, meter.USD(e.OutputTokenCost*1e6)); got != want {
			t.Errorf("a million tokens in and out are held at $%s, want $%s", got, want)
		}
	}
}
