package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// slowlyCounting is an engine that streams some events, if it is given any, and then reports its counts.
func slowlyCounting(prompt, output int, events string) http.HandlerFunc {
	usage := fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d}`, prompt, output)
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(overlap / 3)
		if events == "" {
			replying(200, completion(usage))(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		emit(w, events)
		time.Sleep(overlap / 3)
		emit(w, `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}],"usage":`+usage+"}\n\n", doneEvent)
	}
}

func TestTokensThatBytesDoNotShowPassABudgetByOneCallAtMost(t *testing.T) {
	t.Parallel()
	const picture = `{"model":"m","max_tokens":10,"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"https://example.com/a.png"}}]}]}`
	withTools := chat("m", "hi", streamed, `"max_tokens":1500`, `"tools":[{"type":"function","function":{"name":"f"}}]`)
	for name, tt := range map[string]struct {
		engine http.HandlerFunc
		body   string
		strict bool
	}{
		"a tool call that is held back":   {slowlyCounting(10, 1500, token("Calling")), withTools, false},
		"ten digits in an event":          {slowlyCounting(10, 1500, strings.Repeat(token("1234567890"), 150)), chat("m", "hi", streamed), false},
		"large pictures":                  {slowlyCounting(16_000, 5, ""), picture, false},
		"huge pictures, and it is strict": {slowlyCounting(48_000, 5, ""), picture, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			team := teamWith(fmt.Sprintf("budget: {usd: 0.3, per: month, strict: %t}", tt.strict))
			g := start(t, talkerModel+team, vllm(t, tt.engine).URL, sonnetPrice)
			g.atOnce(40, chatPath, tt.body)
			g.spentWithinOneCall(40, meter.USD(0.3e9))
		})
	}
}

func TestDensePromptsPassATokenLimitByOneCallAtMost(t *testing.T) {
	t.Parallel()
	const limit, call = 40_000, 4005
	for name, text := range map[string]string{"digits": strings.Repeat("1234", 1000), "Chinese": strings.Repeat("水闸", 2000)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, talkerModel+teamWith("limits: {tokens_per_minute: 40000}"), vllm(t, slowlyCounting(4000, 5, "")).URL, sonnetPrice)
			began := time.Now()
			used := call * countWhole(g.atOnce(40, chatPath, chat("m", text, `"max_tokens":10`)))
			if refilled := int(limit * time.Since(began).Minutes()); used > limit+refilled+call || used < limit/2 {
				t.Errorf("%d tokens were used", used)
			}
		})
	}
}

func TestSmallFilesAtOnceDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	held := make(gate)
	backend := vllm(t, held.then(answering))
	g := start(t, talkerModel+teamWith("budget: {usd: 1, per: month}"), backend.URL, sonnetPrice)
	body := `{"model":"m","max_tokens":100,"messages":[{"role":"user","content":[{"type":"file","file":{"file_data":"data:application/pdf;base64,` +
		strings.Repeat("QUJD", 2000) + `"}}]}]}`
	whole := make(chan int, 1)
	go func() { whole <- countWhole(g.atOnce(8, chatPath, body)) }()
	g.awaitSeen(backend, 8)
	close(held)
	equal(t, "whole answers", <-whole, 8)
}
