package wire

import "github.com/sluice-gateway/sluice/internal/jsonscan"

// usageCounts is the counts of one usage object, under whichever names a provider gives them.
type usageCounts struct {
	prompt, input, missed, cached Count
	written, written5m, written1h Count
	audioInput, cachedAudio       Count

	output, total                     Count
	reasoning, audioOutput, citations Count
}

func (c *usageCounts) allWritten() int64 { return max(c.written.N, c.written5m.N+c.written1h.N) }

// update takes a later usage object. What that leaves out stands, as
// Anthropic's cumulative events need, and so does a prompt that it gives as 0.
func (c *usageCounts) update(later *usageCounts) {
	replace := func(count *Count, with Count) { *count = with.or(*count) }
	replacePrompt := replace
	if later.prompt.N+later.input.N+later.missed.N+later.cached.N+later.allWritten() == 0 {
		replacePrompt = func(count *Count, with Count) { *count = count.or(with) }
	}
	replacePrompt(&c.prompt, later.prompt)
	replacePrompt(&c.input, later.input)
	replacePrompt(&c.missed, later.missed)
	replacePrompt(&c.cached, later.cached)
	replacePrompt(&c.written, later.written)
	replacePrompt(&c.written5m, later.written5m)
	replacePrompt(&c.written1h, later.written1h)
	replacePrompt(&c.audioInput, later.audioInput)
	replacePrompt(&c.cachedAudio, later.cachedAudio)

	replace(&c.output, later.output)
	replace(&c.total, later.total)
	replace(&c.reasoning, later.reasoning)
	replace(&c.audioOutput, later.audioOutput)
	replace(&c.citations, later.citations)
}

func (c *usageCounts) readObject(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		c.readMember(members.Key, s)
	}
}

func (c *usageCounts) readMember(key []byte, s *jsonscan.Scanner) {
	switch string(key) {
	case "prompt_tokens":
		c.prompt.read(s)
	case "input_tokens":
		c.input.read(s)
	case "completion_tokens", "output_tokens":
		c.output.read(s)
	case "total_tokens":
		c.total.read(s)
	case "prompt_cache_miss_tokens":
		c.missed.read(s)
	case "reasoning_tokens":
		c.reasoning.read(s)
	case "citation_tokens":
		c.citations.read(s)
	case "prompt_tokens_details", "prompt_token_details", "input_tokens_details", "input_token_details":
		c.readPromptDetails(s)
	case "completion_tokens_details", "output_tokens_details", "output_token_details":
		c.readOutputDetails(s)
	default:
		c.readCacheMember(key, s)
	}
}

func (c *usageCounts) readPromptDetails(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "audio_tokens":
			c.audioInput.read(s)
		case "cached_tokens_details":
			for details := s.Object(); details.Next(); {
				if string(details.Key) == "audio_tokens" {
					c.cachedAudio.read(s)
				}
			}
		default:
			c.readCacheMember(members.Key, s)
		}
	}
}

// readCacheMember reads a count of hits or writes, which providers put either
// beside the prompt's count or among its details.
func (c *usageCounts) readCacheMember(key []byte, s *jsonscan.Scanner) {
	switch string(key) {
	case "cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "cache_read_tokens", "cached_prompt_text_tokens":
		c.cached.read(s)
	case "cache_write_tokens", "created_cache_tokens", "cache_creation_input_tokens", "cache_creation_tokens":
		c.written.read(s)
	case "ephemeral_5m_input_tokens":
		c.written5m.read(s)
	case "ephemeral_1h_input_tokens":
		c.written1h.read(s)
	case "cache_creation", "cache_creation_token_details":
		for members := s.Object(); members.Next(); {
			c.readCacheMember(members.Key, s)
		}
	}
}

func (c *usageCounts) readOutputDetails(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "reasoning_tokens", "thinking_tokens":
			c.reasoning.read(s)
		case "audio_tokens":
			c.audioOutput.read(s)
		}
	}
}
