package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

func choiceEvent(index int, delta, finishReason string) string {
	return fmt.Sprintf(`data: {"model":"m","choices":[{"index":%d,"delta":%s,"finish_reason":%s}]}`+"\n\n", index, delta, finishReason)
}

func TestAnEarlyOrRepeatedFinishReasonDoesNotCutTheAnswer(t *testing.T) {
	t.Parallel()
	const text, stop = `{"content":"a"}`, `"stop"`
	for name, tt := range map[string]struct{ n, before, after string }{
		"one choice finishes twice": {`"n":2`, choiceEvent(0, text, stop) + choiceEvent(0, "{}", stop), choiceEvent(1, text, stop)},
		"every chunk has one":       {`"n":1`, choiceEvent(0, text, stop) + choiceEvent(0, text, stop), choiceEvent(0, text, stop)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, _ := inFrontOf(t, func(w http.ResponseWriter, _ *http.Request) {
				emit(w, tt.before)
				time.Sleep(5500 * time.Millisecond) // longer than the wait for usage
				emit(w, tt.after, usageEvent, doneEvent)
			})
			reply := g.Post(chatPath, chat("m", "hi", streamed, tt.n))
			equal(t, "stream", reply.Body, tt.before+tt.after+doneEvent)
			equal(t, "tokens", g.Record(reply.ID()).Tokens, usualTokens)
		})
	}
}

func namedEvent(name, members string) string {
	return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q%s}\n\n", name, members)
}

func responseOpening(id string) string {
	return namedEvent("response.created", `,"response":{"id":"`+id+`","status":"in_progress"}`) +
		namedEvent("response.output_item.added", `,"item":{"type":"message"}`) + namedEvent("response.content_part.added", "")
}

const streamedResponse = `{"model":"m","input":"hi","stream":true}`

var responseText = namedEvent("response.output_text.delta", `,"delta":"Hi"`)

func TestAReplicaThatFailsBeforeAnyOutputIsRetriedUnseen(t *testing.T) {
	t.Parallel()
	messageOpening := namedEvent("message_start", `,"message":{"usage":{"input_tokens":5}}`) +
		namedEvent("content_block_start", `,"content_block":{"type":"text","text":""}`)
	role := choiceEvent(0, `{"role":"assistant","content":""}`, "null")
	for path, tt := range map[string]struct{ request, opening, whole string }{
		chatPath: {chat("m", "hi", streamed, `"n":12`), strings.Repeat(role, 12), role + token("Hi") + finishEvent + doneEvent},
		responsesPath: {streamedResponse, responseOpening("resp_lost"),
			responseOpening("resp_kept") + responseText + namedEvent("response.completed", `,"response":{"status":"completed"}`)},
		messagesPath: {chat("m", "hi", streamed), messageOpening,
			messageOpening + namedEvent("content_block_delta", `,"delta":{"text":"Hi"}`) + namedEvent("message_stop", "")},
	} {
		for name, failure := range map[string]http.HandlerFunc{
			"cut":   cutting(tt.opening),
			"error": emitting(tt.opening, namedEvent("error", `,"error":{"message":"died"}`)),
		} {
			t.Run(path+" "+name, func(t *testing.T) {
				t.Parallel()
				script := inTurn(failure, emitting(tt.whole))
				g, _ := poolOf(t, "", script, script)
				reply := answered(t, g.Post(path, tt.request))
				equal(t, "stream", reply.Body, tt.whole)
				r := g.Record(reply.ID())
				ended(t, r, meter.Answered, "")
				equal(t, "attempts", r.Attempts, 2)
				lacks(t, "the stored response", r.ResponseID, "lost")
			})
		}
	}
}

func TestAHostedToolThatHasBegunIsNotRunAgain(t *testing.T) {
	t.Parallel()
	script := cutting(responseOpening("resp_1"), namedEvent("response.output_item.added", `,"item":{"type":"mcp_call"}`))
	g, _ := poolOf(t, "", script, script)
	equal(t, "attempts", g.Record(answered(t, g.Post(responsesPath, streamedResponse)).ID()).Attempts, 1)
}

func TestAFullContextInAFailedResponseIsTheClientsError(t *testing.T) {
	t.Parallel()
	failed := namedEvent("response.failed", `,"response":{"status":"failed","error":{"code":"context_length_exceeded","message":"Too long."}}`)
	g, _ := inFrontOf(t, inTurn(emitting(responseOpening("resp_1"), failed), emitting(responseOpening("resp_2"), responseText, failed)))
	reply := g.Post(responsesPath, streamedResponse)
	refused(t, reply, 400, "context_length_exceeded")
	r := g.Record(reply.ID())
	ended(t, r, meter.Invalid, "context_length_exceeded")
	equal(t, "cost", costOf(r), "0")

	reply = answered(t, g.Post(responsesPath, streamedResponse))
	_, last, _ := strings.Cut(reply.Body, responseText)
	contains(t, "the end, after output", last, "event: response.failed\n")
	contains(t, "the end, after output", last, `"code":"context_length_exceeded"`)
	lacks(t, "the end, after output", last, "Try again")
	ended(t, g.Record(reply.ID()), meter.Invalid, "context_length_exceeded")
}

func TestAProvidersErrorKeepsItsDetails(t *testing.T) {
	t.Parallel()
	const inner = `"innererror":{"code":"ResponsibleAIPolicyViolation","content_filter_result":{"hate":{"filtered":true,"severity":"high"}}}`
	g, _ := inFrontOf(t, replying(400, `{"error":{"message":"Filtered.","code":"content_filter","param":"prompt",`+inner+`}}`))
	reply := g.Post(chatPath, chat("m", "hi"))
	refused(t, reply, 400, "content_filter")
	contains(t, "error", reply.Body, inner)
}

func TestAListHeaderOnSeveralLinesPassesWhole(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering)
	answered(t, g.dial().write(rawPost(chatPath, chat("m", "hi"), "Anthropic-Beta: one", "anthropic-beta: two,three")).reply())
	equal(t, "anthropic-beta", backend.Requests()[0].Header.Get("Anthropic-Beta"), "one,two,three")
}

func TestLongReplyHeadersAreRead(t *testing.T) {
	t.Parallel()
	for _, size := range []int{5 << 10, 40 << 10} {
		g, _ := inFrontOf(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Set-Cookie", strings.Repeat("a", size))
			answering(w, r)
		})
		equal(t, "reply", g.Post(chatPath, chat("m", "hi")).Body, completion(usualUsage))
		equal(t, "stream", g.Post(chatPath, chat("m", "hi", streamed)).Body, token("Hello")+finishEvent+doneEvent)
	}
}

func TestAFailedResponseKeepsACodeThatNamesTheRequestsFault(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, emitting(responseOpening("resp_1"),
		namedEvent("response.failed", `,"response":{"status":"failed","error":{"code":"string_above_max_length","message":"Too long."}}`)))
	refused(t, g.Post(responsesPath, streamedResponse), 400, "string_above_max_length")
}
