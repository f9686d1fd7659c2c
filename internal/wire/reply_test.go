package wire

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/wire/sse"
)

func replyTo(t reporter, api *Dialect, members string) *Reply {
	reply := api.NewReply(scanned(t, api, `{"model":"m"`+members+"}"))
	return &reply
}

// framed returns an event with this data, or with these lines if they end in a newline.
func framed(t reporter, text string) sse.Event {
	if !strings.HasSuffix(text, "\n") {
		text = "data: " + text + "\n"
	}
	events := sse.NewReader(strings.NewReader(text + "\n"))
	for events.Fill() == nil {
		if event, ok := events.Next(); ok {
			return event
		}
	}
	t.Fatalf("no event in %q", text)
	return sse.Event{}
}

func TestEventKinds(t *testing.T) {
	delta := func(members string) string {
		return `{"choices":[{"delta":{` + members + `}}],"usage":null,"error":null}`
	}
	for api, kinds := range map[*Dialect]map[EventKind][]string{
		Chat: {
			EventComment: {": ping\n", "data:\n", ": error: none\n"},
			EventOther: {
				delta(`"role":"assistant","content":""`) + " ", delta(`"content":null,"tool_calls":[]`), `{"choices":[]}`,
				`{"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{}}`,
			},
			EventToken: {
				delta(`"content":"[DONE]"`), delta(`"reasoning":"a"`), delta(`"reasoning_content":"a"`), delta(`"refusal":"a"`),
				delta(`"tool_calls":[{"function":{"name":"f"}}]`), delta(`"tool_calls":[{"function":{"arguments":"{"}}]`),
				"data:{\"choices\":\r\ndata:[{\"delta\":{\"content\":\"a\"}}]}\r\n",
			},
			EventUsageOnly: {`{"choices":[],"usage":{"prompt_tokens":1}}`, `{"usage":{}}`},
			EventEnd:       {"[DONE]", "data:[DONE] \r\n"},
			EventError: {
				`{"error":{"message":"x"}}`, `{"error":"x","usage":{}}`, `{"object":"error","message":"x"}`, "event: error\ndata: x\n",
				`{"choices":[{"finish_reason":"abort"}]}`, `{"choices":[`, `[]`, `text`,
				`error: {"code":500,"message":"x"}` + "\n",
			},
		},
		Completions: {EventOther: {`{"choices":[{"text":""}]}`}, EventToken: {`{"choices":[{"text":"a"}]}`}},
		Responses: {
			EventOther: {
				`{"type":"response.created","response":{"status":"in_progress","error":null}}`,
				`{"type":"response.output_item.added","item":{"name":"f"}}`, `{"type":"response.output_text.done","text":"a"}`,
			},
			EventToken: {
				`{"type":"response.output_text.delta","delta":"a"}`, `{"delta":"a","type":"response.reasoning_text.delta"}`,
				`{"type":"response.function_call_arguments.delta","delta":"{"}`,
			},
			EventEnd: {`{"type":"response.completed","response":{}}`, `{"type":"response.incomplete","response":{}}`},
			EventError: {
				`{"type":"response.failed","response":{}}`, `{"type":"error","message":"x"}`, `{"error":{}}`, "[DONE]",
				`{"type":"response.completed","response":{"status":"failed"}}`,
			},
		},
		Messages: {
			EventComment: {"event: ping\n" + `data: {"type": "ping"}` + "\n"},
			EventOther: {
				`{"type":"message_start","message":{"content":[]}}`, `{"type":"message_delta","usage":{}}`,
				`{"type":"content_block_start","content_block":{"type":"tool_use","name":"f","input":{}}}`, `{"delta":{"signature":"a"}}`,
			},
			EventToken: {`{"delta":{"text":"a"}}`, `{"delta":{"thinking":"a"}}`, `{"delta":{"partial_json":"{"}}`},
			EventEnd:   {`{"type":"message_stop"}`},
			EventError: {`{"type":"error","error":{"type":"overloaded_error"}}`, "[DONE]"},
		},
	} {
		for want, events := range kinds {
			for _, text := range events {
				reply := replyTo(t, api, "")
				equal(t, api.Path+" "+text, reply.ReadEvent(framed(t, text)).Kind, want)
				equal(t, text+" has a fault", reply.Fault != nil, want == EventError)
				equal(t, text+" is counted", reply.TokenEvents == 1, want == EventToken)
			}
		}
	}
}

func TestFinishReasons(t *testing.T) {
	for _, c := range []struct {
		api        *Dialect
		body, want string
	}{
		{Chat, `{"choices":[{"finish_reason":"stop"},{"finish_reason":"length"},{"finish_reason":"stop"}]}`, "length"},
		{Chat, `{"choices":[{"finish_reason":"` + strings.Repeat("x", 99) + `"}]}`, strings.Repeat("x", 64)},
		{Messages, `{"stop_reason":"end_turn"}`, "stop"},
		{Messages, `{"stop_reason":"max_tokens"}`, "length"},
		{Messages, `{"stop_reason":"tool_use"}`, "tool_calls"},
		{Messages, `{"stop_reason":"refusal"}`, "content_filter"},
		{Messages, `{"stop_reason":"pause_turn"}`, "pause_turn"},
		{Responses, `{"status":"completed","output":[{"type":"message","call_id":null}]}`, "stop"},
		{Responses, `{"status":"completed","output":[{"call_id":"c"}]}`, "tool_calls"},
		{Responses, `{"status":"incomplete","output":[{"call_id":"c"}]}`, "length"},
		{Responses, `{"incomplete_details":{"reason":"content_filter"},"status":"incomplete"}`, "content_filter"},
	} {
		reply := replyTo(t, c.api, "")
		reply.ReadBody([]byte(c.body))
		equal(t, c.body, reply.FinishReason, c.want)
	}
}

func TestAStreamFinishesWithItsLastChoice(t *testing.T) {
	for members, choices := range map[string]int{`,"prompt":[1,2,3]`: 1, `,"prompt":"a","n":2`: 2, `,"prompt":[[1],[2],[3]],"n":2`: 6} {
		reply := replyTo(t, Completions, members)
		for i := range choices {
			reply.ReadEvent(framed(t, `{"choices":[{"finish_reason":"stop"}]}`))
			equal(t, members, reply.Finished(), i == choices-1)
		}
	}
}

func TestModelIsFound(t *testing.T) {
	for api, text := range map[*Dialect]string{
		Chat:      "id: 1\r\ndata:  {\"choices\":[{\"model\":\"no\"}],\ndata: \"model\" : \"it\"}\n",
		Responses: "event: response.created\ndata: {\"response\":{\"metadata\":{\"model\":\"no\"},\"model\":\"it\"}}\n",
		Messages:  "event: message_start\r\ndata:{\"message\":{\"model\":\"it\"}}\r\n",
	} {
		raw := framed(t, text)
		equal(t, text, string(replyTo(t, api, "").ReadEvent(raw).Model.In(raw.Raw)), `"it"`)
	}
	for body, want := range map[string]string{`{ "model" : "it" }`: `"it"`, `{"model":"it"`: "", `{}`: ""} {
		equal(t, body, string(ModelSpan([]byte(body)).In([]byte(body))), want)
	}
}

func TestResponseIDsAreSafeInAPath(t *testing.T) {
	for id, valid := range map[string]bool{
		"resp_A-1.b=:": true, "": false, "..": false, "a/b": false, "a?b": false, "a%2f": false, "a b": false, strings.Repeat("a", 1025): false,
	} {
		reply := replyTo(t, Responses, "")
		reply.ReadBody([]byte(`{"id":"` + id + `"}`))
		equal(t, id, ValidResponseID([]byte(id)), valid)
		equal(t, id+" is kept", reply.ID != "", valid)
	}
}

func FuzzReply(f *testing.F) {
	for i, seed := range []string{
		`{"model":"m","choices":[{"delta":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1e99},"timings":{}}`,
		`[DONE]`, `{"type":"response.completed","response":{"model":"m","output":[{"content":[{"text":"a"}]}]}}`,
		`{"message":{"model":7,"usage":{"input_tokens":-1}}}`, `{"error":`, `[{"model":"m"}]`, `{"model":`,
	} {
		f.Add(uint8(i), seed)
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		api := allDialects[int(which)%len(allDialects)]
		check := func(reply *Reply, event Event) {
			equal(t, "has a fault", reply.Fault != nil, event.Kind == EventError)
			if u := reply.Usage(); min(u.Prompt.N, u.Cached.N, u.Output.N, u.CacheWrite, u.Reasoning) < 0 {
				t.Errorf("negative usage: %+v", u)
			}
			if at := event.Model; at.Len() > 0 && !json.Valid([]byte(text[:at.Start]+`"other"`+text[at.End:])) {
				t.Errorf("renaming the model at %v spoils the JSON", at)
			}
		}
		reply := replyTo(t, api, "")
		event := reply.ReadBody([]byte(text))
		check(reply, event)
		if event.Kind != EventError && !json.Valid([]byte(text)) {
			t.Error("took a body that is not JSON")
		}
		if api.Generates {
			reply = replyTo(t, api, "")
			check(reply, reply.ReadEvent(sse.Event{Raw: []byte(text), Data: []byte(text)}))
		}
	})
}
