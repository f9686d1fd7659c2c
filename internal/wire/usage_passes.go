package wire

import "github.com/sluice-gateway/sluice/internal/jsonscan"

// passes is Anthropic's account of a reply that took several passes through a model.
type passes struct {
	// The usage at the top level covers the answer's own passes, in whole or in
	// part, and none of those on the side, such as compaction.
	answer, side passSum
	longest      int64
}

type passSum struct{ missed, cached, written, written1h, output int64 }

func (p *passes) read(s *jsonscan.Scanner) {
	if s.Kind() != jsonscan.Array {
		return
	}
	*p = passes{}
	for items := s.Array(); items.Next(); {
		var pass usageCounts
		kind := []byte("message")
		for members := s.Object(); members.Next(); {
			if string(members.Key) == "type" {
				kind = s.Value().Bytes()
			} else {
				pass.readMember(members.Key, s)
			}
		}
		sum := &p.side
		switch {
		case string(kind) == "message" && pass[outputTokens].N == 0:
			continue // the model declined, which is not billed
		case string(kind) == "message" || string(kind) == "fallback_message":
			sum = &p.answer
		}
		const most = 1 << 53 // as for any one count, so that no sum overflows
		*sum = passSum{
			missed: min(sum.missed+pass[inputTokens].N, most), cached: min(sum.cached+pass[cachedTokens].N, most),
			written: min(sum.written+pass.allWritten(), most), written1h: min(sum.written1h+pass[written1hTokens].N, most),
			output: min(sum.output+pass[outputTokens].N, most),
		}
		p.longest = max(p.longest, pass[inputTokens].N+pass[cachedTokens].N+pass.allWritten())
	}
}

// addTo completes the usage that was given at the top level.
func (p *passes) addTo(u *Usage) {
	if *p == (passes{}) {
		return
	}
	longest := p.longest
	if p.answer == (passSum{}) {
		longest = max(longest, u.Prompt.N)
	}
	missed := max(u.Prompt.N-u.Cached.N-u.CacheWrite, p.answer.missed) + p.side.missed
	u.Cached.N = max(u.Cached.N, p.answer.cached) + p.side.cached
	u.Cached.Known = u.Cached.Known || u.Cached.N > 0
	u.CacheWrite = max(u.CacheWrite, p.answer.written) + p.side.written
	u.CacheWrite1h = max(u.CacheWrite1h, p.answer.written1h) + p.side.written1h
	u.Prompt = Count{missed + u.Cached.N + u.CacheWrite, true}
	u.Output = Count{max(u.Output.N, p.answer.output) + p.side.output, true}
	if longest < u.Prompt.N {
		u.LongestPass = longest
	}
}
