package wire

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/wire/sse"
)

// countAt follows a path such as "a.b" through objects, by encoding/json.
func countAt(text []byte, path string) Count {
	for key := range strings.SplitSeq(path, ".") {
		text = as[rawObject](text)[key]
	}
	return wholeNumberIn(text)
}

// usageIn reads a usage object by encoding/json. It is clear only if it has
// nothing but the usual counts, each spelt once, with no more reasoning than output.
func usageIn(api *Dialect, text []byte) (u Usage, isClear bool) {
	numbers := 0
	count := func(paths ...string) (c Count) {
		for _, path := range paths {
			c = c.or(countAt(text, path))
		}
		if c.Known {
			numbers++
		}
		return c
	}
	u = Usage{
		Cached:     count("prompt_cache_hit_tokens", "cache_read_input_tokens", "prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens"),
		Output:     count("completion_tokens", "output_tokens"),
		CacheWrite: count("cache_creation_input_tokens", "prompt_tokens_details.cache_write_tokens").N,
		Reasoning:  count("reasoning_tokens", "completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens").N,
	}
	if u.Prompt = count("prompt_tokens"); !u.Prompt.Known {
		if u.Prompt = count("input_tokens"); u.Prompt.Known && api.inputExcludesCache {
			u.Prompt.N += u.Cached.N + u.CacheWrite
		}
	}
	isClear = numbers == leavesIn(text) && u.Reasoning <= u.Output.N
	if !api.Generates {
		u.Output = known(0)
	}
	return u, isClear
}

// leavesIn counts the values in valid JSON that are not objects.
func leavesIn(text []byte) (leaves int) {
	members := as[rawObject](text)
	if members == nil {
		return 1
	}
	for _, value := range members {
		leaves += leavesIn(value)
	}
	return leaves
}

// repeatsAKey reports whether valid JSON has an object with one key twice.
func repeatsAKey(text []byte) bool {
	members := as[rawObject](text)
	for _, value := range members {
		if repeatsAKey(value) {
			return true
		}
	}
	return len(membersOf(bytes.TrimSpace(text))) > len(members)
}

// FuzzUsage checks that a usage object reads as by encoding/json, in each API's reply and stream.
func FuzzUsage(f *testing.F) {
	f.Add(`{"prompt_tokens":9,"completion_tokens":2.0,"prompt_tokens_details":{"cached_tokens":4,"cache_write_tokens":1},"completion_tokens_details":{"reasoning_tokens":1}}`)
	f.Add(`{"input_tokens":3,"output_tokens":1e99,"cache_read_input_tokens":5,"cache_creation_input_tokens":7,"cache_creation":{"ephemeral_1h_input_tokens":2}}`)
	f.Add(`{"prompt_cache_hit_tokens":1,"prompt_cache_miss_tokens":-2,"total_tokens":"3","input_tokens_details":null}`)
	f.Add(`{"input_tokens":3,"output_tokens":2,"iterations":[{"type":"compaction","input_tokens":9},{"input_tokens":3,"output_tokens":2}]}`)
	events := map[*Dialect]string{
		Chat: `{"choices":[],"usage":?}`, Completions: `{"usage":?,"choices":[{"text":"a"}]}`,
		Responses: `{"type":"response.completed","response":{"usage":?}}`, Messages: `{"type":"message_start","message":{"usage":?}}`,
	}
	f.Fuzz(func(t *testing.T, usage string) {
		if !json.Valid([]byte(usage)) || strings.Count(usage, "[")+strings.Count(usage, "{") > 100 || repeatsAKey([]byte(usage)) {
			return
		}
		for _, api := range allDialects {
			want, isClear := usageIn(api, []byte(usage))
			whole := replyTo(t, api, "")
			equal(t, "the reply's kind", whole.ReadBody([]byte(`{"usage":`+usage+`}`)).Kind, EventEnd)
			if !isClear {
				want = whole.Usage() // a stream must still agree with it
			}
			equal(t, api.Path, whole.Usage(), want)
			if api.Generates {
				stream, data := replyTo(t, api, ""), []byte(strings.Replace(events[api], "?", usage, 1))
				for range 2 { // counts are totals, so a repeat adds nothing
					stream.ReadEvent(sse.Event{Raw: data, Data: data})
					equal(t, "a stream of "+api.Path, stream.Usage(), want)
				}
			}
		}
	})
}

// FuzzStream follows a stream of several events, one to a line, as far as the gateway would.
func FuzzStream(f *testing.F) {
	const choice = `{"model":"m","choices":[{"delta":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":5,"completion_tokens":2},"timings":{"cache_n":1}}`
	f.Add(uint8(0), choice+"\n"+choice+"\n[DONE]")
	f.Add(uint8(1), `{"choices":[{"text":"a","finish_reason":"abort"}]}`)
	f.Add(uint8(2), `{"delta":"a","sequence_number":1}`+"\n"+`{"type":"response.completed","response":{"id":"r","model":"m","status":"incomplete"}}`)
	f.Add(uint8(3), `{"message":{"model":"m","usage":{"input_tokens":1}}}`+"\n"+`{"delta":{"text":"a","stop_reason":"refusal"}}`+"\n"+`{"type":"message_stop"}`)
	f.Fuzz(func(t *testing.T, which uint8, lines string) {
		reply := replyTo(t, []*Dialect{Chat, Completions, Responses, Messages}[which%4], `,"n":2`)
		for line := range strings.SplitSeq(lines, "\n") {
			raw, before := framed(t, line), *reply
			event := reply.ReadEvent(raw)
			equal(t, "has a fault", reply.Fault != nil, event.Kind == EventError)
			if u := reply.Usage(); min(u.Prompt.N, u.Cached.N, u.Output.N, u.CacheWrite, u.Reasoning) < 0 {
				t.Fatalf("negative usage: %+v", u)
			}
			if event.Kind == EventError {
				told := reply.ErrorEvent(reply.Fault.ClientError())
				equal(t, string(told), replyTo(t, reply.backend, "").ReadEvent(framed(t, string(told))).Kind, EventError)
				return
			}
			if reply.OutputBytes < before.OutputBytes || reply.OutputBytes > before.OutputBytes+len(line) || event.Kind == EventEnd && !reply.Finished() {
				t.Fatalf("%s took the reply from %+v to %+v", line, before, reply)
			}
			if data := string(bytes.TrimSpace(raw.Data)); data != "" && data != "[DONE]" && as[rawObject](raw.Data) == nil {
				t.Fatalf("took %q, which is not a JSON object", line)
			}
			if at := event.Model; at.Len() > 0 && !json.Valid(at.In(raw.Raw)) {
				t.Fatalf("the model of %s is not at %v", raw.Raw, at)
			}
		}
	})
}
