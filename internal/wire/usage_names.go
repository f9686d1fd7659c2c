package wire

import "github.com/sluice-gateway/sluice/internal/jsonscan"

// The counts that a usage object can have. Providers differ in what a count
// includes, so each is kept as it came until resolve makes a Usage of them.
const (
	promptTokens = iota
	inputTokens
	missedTokens
	cachedTokens
	writtenTokens
	written5mTokens
	written1hTokens
	audioInputTokens
	cachedAudioTokens

	outputTokens // all before this one are counts of the prompt
	totalTokens
	reasoningTokens
	audioOutputTokens
	citationTokens

	countKinds
)

// usageCounts is the counts of one usage object. Its read methods know each provider's names for them.
type usageCounts [countKinds]Count

// update takes a later usage object. A count that it leaves out keeps its value, as
// Anthropic's cumulative events need. So do the prompt's counts, if it gives them all as 0.
func (c *usageCounts) update(later *usageCounts) {
	hasPrompt := later[promptTokens].N+later[inputTokens].N+later[missedTokens].N+later[cachedTokens].N+later.allWritten() != 0
	for kind := range c {
		if kind >= outputTokens || hasPrompt {
			c[kind] = later[kind].or(c[kind])
		} else {
			c[kind] = c[kind].or(later[kind])
		}
	}
}

func (c *usageCounts) allWritten() int64 {
	return max(c[writtenTokens].N, c[written5mTokens].N+c[written1hTokens].N)
}

func (c *usageCounts) readObject(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		c.readMember(members.Key, s)
	}
}

func (c *usageCounts) readMember(key []byte, s *jsonscan.Scanner) {
	switch string(key) {
	case "prompt_tokens":
		c[promptTokens].read(s)
	case "input_tokens":
		c[inputTokens].read(s)
	case "completion_tokens", "output_tokens":
		c[outputTokens].read(s)
	case "total_tokens":
		c[totalTokens].read(s)
	case "prompt_cache_miss_tokens":
		c[missedTokens].read(s)
	case "reasoning_tokens":
		c[reasoningTokens].read(s)
	case "citation_tokens":
		c[citationTokens].read(s)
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
			c[audioInputTokens].read(s)
		case "cached_tokens_details":
			for details := s.Object(); details.Next(); {
				if string(details.Key) == "audio_tokens" {
					c[cachedAudioTokens].read(s)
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
		c[cachedTokens].read(s)
	case "cache_write_tokens", "created_cache_tokens", "cache_creation_input_tokens", "cache_creation_tokens":
		c[writtenTokens].read(s)
	case "ephemeral_5m_input_tokens":
		c[written5mTokens].read(s)
	case "ephemeral_1h_input_tokens":
		c[written1hTokens].read(s)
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
			c[reasoningTokens].read(s)
		case "audio_tokens":
			c[audioOutputTokens].read(s)
		}
	}
}
