package meter

import (
	"testing"
	"time"
)

func TestTotalObjective(t *testing.T) {
	const s = time.Second
	unknown, yes, no := Opt[bool]{}, Some(true), Some(false)
	for name, c := range map[string]struct {
		record      Record
		alone, with Opt[bool] // as the only objective, and beside TTFT and TBT
	}{
		"at the objective":         {Record{Result: Answered, Stream: true, TTFT: Some(ms), Total: 10 * s}, yes, yes},
		"prompt, but long":         {Record{Result: Answered, Stream: true, TTFT: Some(ms), Total: 10*s + 1}, no, no},
		"short, but a late start":  {Record{Result: Answered, Stream: true, TTFT: Some(2 * s), Total: 3 * s}, yes, no},
		"not streamed, long":       {Record{Result: Answered, Total: 11 * s, Tokens: Tokens{Output: 1000}}, no, no},
		"not streamed, slow":       {Record{Result: Answered, Total: 5 * s, Tokens: Tokens{Output: 2}}, yes, no},
		"left when it was overdue": {Record{Result: Cancelled, TTFT: Some(ms), Total: 11 * s}, no, no},
		"left before that":         {Record{Result: Cancelled, TTFT: Some(ms), Total: 9 * s}, unknown, unknown},
		"overloaded":               {Record{Result: Rejected, Error: "overloaded"}, no, no},
		"over its rate limit":      {Record{Result: Rejected, Error: "rate_limit_exceeded"}, unknown, unknown},
		"over its budget":          {Record{Result: Rejected, Error: "insufficient_quota"}, unknown, unknown},
	} {
		alone, with := c.record, c.record
		alone.JudgeSLO(0, 0, 10*s)
		with.JudgeSLO(s, 100*ms, 10*s)
		if alone.WithinSLO != c.alone || with.WithinSLO != c.with {
			t.Errorf("%s: got %v and %v, want %v and %v", name, alone.WithinSLO, with.WithinSLO, c.alone, c.with)
		}
	}
}
