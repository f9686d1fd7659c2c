package wire

import "testing"

func known(n int64) Count { return Count{n, true} }

func TestUsageDialects(t *testing.T) {
	hit := Usage{Prompt: known(100), Cached: known(60), Output: known(7)}
	quiet := Usage{Prompt: known(100), Output: known(7)}
	reasoned := Usage{Prompt: known(100), Cached: known(60), Output: known(7), Reasoning: 5}
	full := Usage{Prompt: known(100), Cached: known(60), Output: known(7), CacheWrite: 30, Reasoning: 5}
	const counts = `"usage":{"prompt_tokens":100,"completion_tokens":7,"total_tokens":107`
	for _, c := range []struct {
		name    string
		api     *Dialect
		members string
		want    Usage
	}{
		{"vLLM, older, a miss", Chat, counts + `,"prompt_tokens_details":null}`, quiet},
		{"vLLM, newer", Chat, counts + `,"prompt_tokens_details":{"cached_tokens":60,"created_cache_tokens":30},"completion_tokens_details":{"reasoning_tokens":5}}`, full},
		{"TensorRT-LLM, older", Completions, counts + `}`, quiet},
		{"TensorRT-LLM, a miss", Chat, counts + `,"prompt_tokens_details":{"cached_tokens":0}}`, Usage{Prompt: known(100), Cached: known(0), Output: known(7)}},
		{"SGLang", Chat, counts + `,"prompt_tokens_details":{"cached_tokens":60},"reasoning_tokens":5}`, reasoned},
		{"llama.cpp, older", Chat, counts + `},"timings":{"cache_n":60,"prompt_n":40,"predicted_n":7}`, hit},
		{"llama.cpp, timings alone", Chat, `"timings":{"cache_n":60,"prompt_n":40,"predicted_n":7}`, hit},
		{"OpenAI", Chat, counts + `,"prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":30,"text_tokens":1},"completion_tokens_details":{"reasoning_tokens":5}}`, full},
		{"OpenAI Responses", Responses, `"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":60,"cache_write_tokens":30},"output_tokens":7,"output_tokens_details":{"reasoning_tokens":5}}`, full},
		{"DeepSeek", Chat, counts + `,"prompt_cache_hit_tokens":60,"prompt_cache_miss_tokens":40,"prompt_tokens_details":{"cached_tokens":60}}`, hit},
		{"DeepSeek, parts alone", Chat, `"usage":{"prompt_cache_hit_tokens":60,"prompt_cache_miss_tokens":40,"completion_tokens":7}`, hit},
		{
			"Anthropic", Messages,
			`"usage":{"input_tokens":10,"cache_read_input_tokens":60,"cache_creation_input_tokens":30,"cache_creation":{"ephemeral_5m_input_tokens":10,"ephemeral_1h_input_tokens":20},"output_tokens":7}`,
			Usage{Prompt: known(100), Cached: known(60), Output: known(7), CacheWrite: 30, CacheWrite1h: 20},
		},
		{"Anthropic, no cache", Messages, `"usage":{"input_tokens":100,"cache_read_input_tokens":null,"output_tokens":7}`, quiet},
		{"embeddings", Embeddings, `"usage":{"prompt_tokens":100,"total_tokens":100}`, Usage{Prompt: known(100), Output: known(0)}},
		{"rerank", Rerank, `"usage":{"total_tokens":100}`, Usage{Prompt: known(100), Output: known(0)}},
		{"zeros", Chat, `"usage":{"prompt_tokens":0,"completion_tokens":0}`, Usage{Prompt: known(0), Output: known(0)}},
		{"null", Chat, `"usage":null`, Usage{}},
		{"nonsense", Chat, `"usage":{"prompt_tokens":"100","completion_tokens":-7,"prompt_tokens_details":[]}`, Usage{Output: known(0)}},
		{"floats", Chat, `"usage":{"prompt_tokens":1e2,"completion_tokens":7.0}`, quiet},
		{"not at the top level", Chat, `"choices":[{"message":{` + counts + `}}}]`, Usage{}},
	} {
		reply := replyTo(t, c.api, "")
		equal(t, c.name+": kind", reply.ReadBody([]byte("{"+c.members+"}")).Kind, EventEnd)
		equal(t, c.name, reply.Usage(), c.want)
	}
}

func TestUsageOverAStream(t *testing.T) {
	const (
		finish = `{"choices":[{"finish_reason":"stop"}]}`
		own    = `{"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":4,"prompt_tokens_details":{"cached_tokens":6}},"timings":{}}`
	)
	for _, c := range []struct {
		name    string
		api     *Dialect
		request string
		events  []string
		want    Usage
	}{
		{"running totals", Chat, "", []string{
			`{"choices":[{}],"usage":{"prompt_tokens":10,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":6}}}`,
			`{"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":2}}`, `{"usage":null}`,
		}, Usage{Prompt: known(10), Cached: known(6), Output: known(2)}},
		{"each choice apart", Chat, `,"n":2`, []string{finish, own, finish, own}, Usage{Prompt: known(10), Cached: known(6), Output: known(8)}},
		{"each prompt apart", Completions, `,"prompt":["a","b"]`, []string{finish, finish, own, own}, Usage{Prompt: known(20), Cached: known(12), Output: known(8)}},
		{"Anthropic's overwriting", Messages, "", []string{
			`{"type":"message_start","message":{"usage":{"input_tokens":4,"cache_read_input_tokens":6,"output_tokens":1}}}`,
			`{"type":"message_delta","usage":{"input_tokens":5,"cache_read_input_tokens":null,"output_tokens":9}}`,
		}, Usage{Prompt: known(11), Cached: known(6), Output: known(9)}},
	} {
		reply := replyTo(t, c.api, c.request)
		for _, data := range c.events {
			reply.ReadEvent(framed(t, data))
		}
		equal(t, c.name, reply.Usage(), c.want)
	}
}
