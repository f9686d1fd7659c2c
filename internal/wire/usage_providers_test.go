package wire

import "testing"

func TestUsageAsProvidersReportIt(t *testing.T) {
	plain := Usage{Prompt: known(100), Output: known(20)}
	hit := Usage{Prompt: known(100), Cached: known(60), Output: known(20)}
	thought := Usage{Prompt: known(100), Output: known(920), Reasoning: 900}
	ranked := Usage{Prompt: known(100), Output: known(0)}
	const counts = `"usage":{"prompt_tokens":100,"completion_tokens":20`
	for name, c := range map[string]struct {
		api     *Dialect
		members string
		want    Usage
	}{
		"Gemini":                   {Chat, counts + `,"total_tokens":1020}`, thought},
		"xAI":                      {Chat, counts + `,"total_tokens":1020,"completion_tokens_details":{"reasoning_tokens":900}}`, thought},
		"reasoning with no total":  {Chat, counts + `,"reasoning_tokens":900}`, thought},
		"a total and a prompt":     {Chat, `"usage":{"prompt_tokens":100,"total_tokens":120}`, plain},
		"a total that is too low":  {Chat, counts + `,"total_tokens":20}`, plain},
		"a proxy's spare zeros":    {Chat, counts + `,"input_tokens":0,"output_tokens":0}`, plain},
		"hits only in the total":   {Chat, `"usage":{"prompt_tokens":40,"completion_tokens":20,"total_tokens":120,"cache_read_input_tokens":60}`, hit},
		"Mistral":                  {Chat, counts + `,"num_cached_tokens":60}`, hit},
		"Mistral, in the singular": {Chat, counts + `,"prompt_token_details":{"cached_tokens":60}}`, hit},
		"Moonshot":                 {Chat, counts + `,"cached_tokens":60}`, hit},
		"Perplexity's Responses":   {Responses, `"usage":{"input_tokens":100,"output_tokens":20,"input_tokens_details":{"cache_read_input_tokens":60}}`, hit},
		"Perplexity's research": {
			Chat, counts + `,"total_tokens":120,"reasoning_tokens":900,"citation_tokens":80}`,
			Usage{Prompt: known(100), Output: known(1000), Reasoning: 900},
		},
		"Alibaba's writes": {
			Chat, counts + `,"prompt_tokens_details":{"cache_creation_input_tokens":90,"cache_creation":{"ephemeral_5m_input_tokens":90}}}`,
			Usage{Prompt: known(100), Output: known(20), CacheWrite: 90},
		},
		"audio": {
			Chat, counts + `,"prompt_tokens_details":{"audio_tokens":70,"cached_tokens":60,"cached_tokens_details":{"audio_tokens":50}},"completion_tokens_details":{"audio_tokens":15}}`,
			Usage{Prompt: known(100), Cached: known(60), Output: known(20), AudioInput: 70, CachedAudio: 50, AudioOutput: 15},
		},
		"Anthropic's thinking, in fast mode": {
			Messages, `"usage":{"input_tokens":100,"output_tokens":920,"output_tokens_details":{"thinking_tokens":900},"speed":"fast","service_tier":"standard"}`,
			Usage{Prompt: known(100), Output: known(920), Reasoning: 900, ServiceTier: "fast", TierKnown: true},
		},
		"compaction": {
			Messages, `"usage":{"input_tokens":100,"output_tokens":20,"iterations":[` +
				`{"input_tokens":900,"cache_read_input_tokens":60,"output_tokens":30,"type":"compaction"},{"type":"message","input_tokens":100,"output_tokens":20}]}`,
			Usage{Prompt: known(1060), Cached: known(60), Output: known(50), LongestPass: 960},
		},
		"one pass": {Messages, `"usage":{"input_tokens":100,"output_tokens":20,"iterations":[{"type":"message","input_tokens":100,"output_tokens":20}]}`, plain},
		"an advisor between two passes": {
			Messages, `"usage":{"input_tokens":100,"output_tokens":20,"iterations":[{"type":"message","input_tokens":100,"output_tokens":5},` +
				`{"type":"advisor_message","input_tokens":110,"output_tokens":30},{"type":"message","input_tokens":140,"output_tokens":15}]}`,
			Usage{Prompt: known(350), Output: known(50), LongestPass: 140},
		},
		"a declined pass": {
			Messages, `"usage":{"input_tokens":100,"output_tokens":20,"iterations":[` +
				`{"type":"message","input_tokens":100,"output_tokens":0},{"type":"fallback_message","input_tokens":100,"output_tokens":20}]}`, plain,
		},
		"llama.cpp's first choice": {
			Chat, `"choices":[{"text":"0123456789"},{"text":"0123456789012345678901234"}],"timings":{"predicted_n":4},"usage":{"prompt_tokens":100,"completion_tokens":4}`,
			Usage{Prompt: known(100), Output: known(4), UncountedOutput: 10},
		},
		"a reranker's tokens":      {Rerank, `"meta":{"tokens":{"input_tokens":100,"output_tokens":0},"billed_units":{"input_tokens":0,"search_units":1}}`, ranked},
		"Cohere's billed tokens":   {Embeddings, `"meta":{"billed_units":{"input_tokens":100},"tokens":{"input_tokens":104}}`, ranked},
		"tokens at the top":        {Rerank, `"tokens":{"input_tokens":100}`, ranked},
		"a total beside a zero":    {Rerank, `"usage":{"prompt_tokens":0,"total_tokens":100}`, ranked},
		"searches, and not tokens": {Rerank, `"results":[{"index":0}],"meta":{"billed_units":{"search_units":1}}`, Usage{Output: known(0)}},
	} {
		reply := replyTo(t, c.api, "")
		equal(t, name+": kind", reply.ReadBody([]byte("{"+c.members+"}")).Kind, EventEnd)
		equal(t, name, reply.Usage(), c.want)
	}
}

func TestALaterZeroDoesNotEraseThePrompt(t *testing.T) {
	reply := replyTo(t, Messages, "")
	reply.ReadEvent(framed(t, `{"type":"message_start","message":{"usage":{"input_tokens":40,"cache_read_input_tokens":60,"output_tokens":1}}}`))
	reply.ReadEvent(framed(t, `{"type":"message_delta","usage":{"input_tokens":0,"cache_read_input_tokens":0,"output_tokens":20}}`))
	equal(t, "usage", reply.Usage(), Usage{Prompt: known(100), Cached: known(60), Output: known(20)})
}
