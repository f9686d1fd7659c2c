package wire

import "github.com/sluice-gateway/sluice/internal/jsonscan"

// Count is a number of tokens that a backend may not have given. A reported
// zero is known.
type Count struct {
	N     int64
	Known bool
}

// read takes the next value if it is a number. Null leaves an earlier value
// standing, as Anthropic's cumulative events need.
func (c *Count) read(s *jsonscan.Scanner) {
	if n, ok := s.Value().Int(); ok {
		*c = Count{max(n, 0), true}
	}
}

func (c Count) or(other Count) Count {
	if c.Known {
		return c
	}
	return other
}

// Usage is a reply's token counts, meaning the same in every dialect: Prompt
// includes Cached and CacheWrite, and Output includes Reasoning.
type Usage struct {
	Prompt, Cached, Output              Count
	CacheWrite, CacheWrite1h, Reasoning int64
}

// usageFields holds the last value of each count, as the backend spelled it.
type usageFields struct {
	prompt, input, output, total       Count
	cached, missed, written, written1h Count
	reasoning                          Count
	timings                            timings
}

// timings is llama.cpp's account, which older builds give in place of usage.
type timings struct{ cached, computed, predicted Count }

// read takes a usage object of any dialect, and reports whether there was one.
func (u *usageFields) read(s *jsonscan.Scanner) bool {
	found := s.Kind() == jsonscan.Object
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "prompt_tokens":
			u.prompt.read(s)
		case "input_tokens":
			u.input.read(s)
		case "completion_tokens", "output_tokens":
			u.output.read(s)
		case "total_tokens":
			u.total.read(s)
		case "prompt_cache_hit_tokens", "cache_read_input_tokens":
			u.cached.read(s)
		case "prompt_cache_miss_tokens":
			u.missed.read(s)
		case "cache_creation_input_tokens":
			u.written.read(s)
		case "reasoning_tokens":
			u.reasoning.read(s)
		case "prompt_tokens_details", "input_tokens_details", "cache_creation":
			u.readPromptDetails(s)
		case "completion_tokens_details", "output_tokens_details":
			u.readOutputDetails(s)
		}
	}
	return found
}

func (u *usageFields) readPromptDetails(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "cached_tokens":
			u.cached.read(s)
		case "cache_write_tokens", "created_cache_tokens":
			u.written.read(s)
		case "ephemeral_1h_input_tokens":
			u.written1h.read(s)
		}
	}
}

func (u *usageFields) readOutputDetails(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		if string(members.Key) == "reasoning_tokens" {
			u.reasoning.read(s)
		}
	}
}

func (t *timings) read(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "cache_n":
			t.cached.read(s)
		case "prompt_n":
			t.computed.read(s)
		case "predicted_n":
			t.predicted.read(s)
		}
	}
}

func (u *usageFields) resolve(api *API) Usage {
	usage := Usage{
		Cached:       u.cached.or(u.timings.cached),
		Output:       u.output.or(u.timings.predicted),
		CacheWrite:   u.written.N,
		CacheWrite1h: u.written1h.N,
		Reasoning:    u.reasoning.N,
	}
	input := u.input
	if api.Anthropic {
		input.N += u.cached.N + u.written.N
	}
	missed := u.missed.or(u.timings.computed)
	missed.N += usage.Cached.N
	usage.Prompt = u.prompt.or(input).or(missed)
	if !api.Generates {
		usage.Prompt, usage.Output = usage.Prompt.or(u.total), Count{Known: true}
	}
	return usage
}
