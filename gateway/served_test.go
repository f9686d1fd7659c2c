package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

func TestAReplyIsBilledForAllThatWasServed(t *testing.T) {
	t.Parallel()
	const (
		usage      = `"usage":{"prompt_tokens":100000,"completion_tokens":10000}`
		compacting = `{"input_tokens":5000,"output_tokens":200,"iterations":[` +
			`{"type":"compaction","input_tokens":150000,"output_tokens":3000},{"type":"message","input_tokens":5000,"output_tokens":200}]}`
		plain  = `{input: 1, cached_input: 0.1, output: 10}`
		inline = `{input: 1, cached_input: 0.1, output: 10, audio_input: 30, audio_output: 60, service_tiers: {flex: {input: 0.5, output: 5}}}`
	)
	event := func(data string) string { return "data: " + data + "\n\n" }
	whole := func(usage string) http.HandlerFunc { return replying(200, completion(usage)) }
	message := func(usage string) http.HandlerFunc {
		return replying(200, `{"type":"message","content":[{"type":"text","text":"a"}],"stop_reason":"end_turn","usage":`+usage+`}`)
	}
	asked, askedToStream := chat("m", "hi"), chat("m", "hi", streamed)
	for name, c := range map[string]struct {
		price, path, request string
		reply                http.HandlerFunc
		cost, tier           string
	}{
		"reasoning only in the total": {plain, chatPath, asked, whole(`{"prompt_tokens":100,"completion_tokens":20,"total_tokens":1020}`), "0.0093", ""},
		"Mistral's hits":              {plain, chatPath, asked, whole(`{"prompt_tokens":1000,"completion_tokens":10,"num_cached_tokens":800}`), "0.00038", ""},
		"a reranker's count": {
			plain, "/v1/rerank", `{"model":"m","query":"q","documents":["a"]}`,
			replying(200, `{"results":[{"index":0}],"meta":{"tokens":{"input_tokens":5000}}}`), "0.005", "",
		},
		"compaction": {"claude-sonnet-4-5", messagesPath, asked, message(compacting), "0.513", ""},
		"compaction, streamed": {"claude-sonnet-4-5", messagesPath, askedToStream, emitting(
			event(`{"type":"message_start","message":{"usage":{"input_tokens":150000,"output_tokens":1}}}`),
			event(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":`+compacting+`}`), event(`{"type":"message_stop"}`),
		), "0.513", ""},
		"an hour's writes": {
			"claude-sonnet-4-5", messagesPath, asked,
			message(`{"input_tokens":0,"output_tokens":0,"cache_creation_input_tokens":100000,"cache_creation":{"ephemeral_1h_input_tokens":100000}}`), "0.6", "",
		},
		"audio": {inline, chatPath, asked, whole(`{"prompt_tokens":1000,"completion_tokens":100,` +
			`"prompt_tokens_details":{"audio_tokens":600},"completion_tokens_details":{"audio_tokens":80}}`), "0.0234", ""},
		"priority": {"gpt-5", chatPath, asked, whole(`null,"service_tier":"priority",` + usage), "0.45", "priority"},
		"flex, streamed": {
			inline, chatPath, askedToStream,
			emitting(token("a"), finishEvent, event(`{"service_tier":"flex","choices":[],`+usage+`}`), doneEvent), "0.1", "flex",
		},
		"priority asked for, and not given": {"gpt-5", responsesPath, `{"model":"m","input":"hi","stream":true}`, emitting(
			event(`{"type":"response.created","response":{"service_tier":"priority"}}`), responseDelta,
			event(`{"type":"response.completed","response":{"service_tier":"default",`+usage+`}}`),
		), "0.225", ""},
		"a flex response": {"gpt-5", responsesPath, `{"model":"m","input":"hi"}`, replying(200, `{"status":"completed","service_tier":"flex",`+usage+`}`), "0.1125", "flex"},
		"Groq's stream": {
			plain, chatPath, askedToStream,
			emitting(token("a"), event(`{"choices":[{"delta":{},"finish_reason":"stop"}],"x_groq":{`+usage+`}}`), doneEvent), "0.2", "",
		},
		"Moonshot's, with two choices": {plain, chatPath, chat("m", "hi", streamed, `"n":2`), emitting(token("a"),
			event(`{"choices":[{"index":0,`+usage+`,"finish_reason":"stop"}]}`), event(`{"choices":[{"index":1,"finish_reason":"stop",`+usage+`}]}`), doneEvent,
		), "0.3", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, `models: {m: {backends: [%q], price: `+c.price+`}}`, gatewaytest.Scripted(t, "openai", c.reply).URL)
			r := g.Record(answered(t, g.Post(c.path, c.request)).ID())
			equal(t, "cost", costOf(r), c.cost)
			equal(t, "has its tier", strings.Contains(string(r.AppendJSON(nil)), `"service_tier":"`+c.tier+`"`), c.tier != "")
		})
	}
}

func TestATierThatChoseTheClassIsNotBought(t *testing.T) {
	t.Parallel()
	backend := gatewaytest.Scripted(t, "openai", answering)
	g := start(t, oneReplica, backend.URL)
	for i, c := range []struct {
		tier, class string
		headers     []string
		sent        bool
	}{
		{"priority", "interactive", nil, false},
		{"fast", "interactive", nil, false},
		{"flex", "batch", nil, true},
		{"priority", "interactive", []string{"X-Sluice-Class", "interactive"}, true},
	} {
		reply := answered(t, g.Post(chatPath, chat("m", "hi", `"service_tier":"`+c.tier+`"`), c.headers...))
		equal(t, c.tier+": class", g.Record(reply.ID()).Class, c.class)
		equal(t, c.tier+": sent on", strings.Contains(backend.Requests()[i].Body, "service_tier"), c.sent)
	}
}
