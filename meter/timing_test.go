package meter

import (
	"testing"
	"time"
)

const ms = time.Millisecond

func TestTiming(t *testing.T) {
	var timing Timing
	at := 500 * ms
	timing.Token(at)
	for gap := range 100 { // gaps of 1, 2, … 100 ms
		at += time.Duration(gap+1) * ms
		timing.Token(at)
	}
	r := Record{Tokens: Tokens{Output: 203}} // events carried two tokens each
	timing.Fill(&r)
	if r.TTFT != Some(500*ms) || r.TBTMean != Some(25*ms) || r.TBTP95 != Some(95*ms) || r.TBTMax != Some(100*ms) {
		t.Errorf("TTFT %v, mean %v, p95 %v, max %v", r.TTFT, r.TBTMean, r.TBTP95, r.TBTMax)
	}
}

func TestOneTokenHasNoTBT(t *testing.T) {
	var timing Timing
	timing.Token(7 * ms)
	r := Record{Tokens: Tokens{Output: 1}}
	timing.Fill(&r)
	if r.TTFT != Some(7*ms) || r.TBTMean.Known || r.TBTP95.Known || r.TBTMax.Known {
		t.Errorf("got %+v", r)
	}
}

func TestALongStreamIsSampledEvenly(t *testing.T) {
	const events = 100_000
	var timing Timing
	var at time.Duration
	for i := range events + 1 { // gaps grow from 0 to 100 ms
		at += time.Duration(i) * time.Microsecond
		timing.Token(at)
	}
	r := Record{Tokens: Tokens{Output: events + 1}}
	timing.Fill(&r)
	if len(timing.gaps) > maxGaps || (r.TBTP95.Value-95*ms).Abs() > ms/2 || r.TBTMax != Some(100*ms) {
		t.Errorf("%d gaps kept, p95 %v, max %v", len(timing.gaps), r.TBTP95, r.TBTMax)
	}
}

func TestJudgeSLO(t *testing.T) {
	unknown, yes, no := Opt[bool]{}, Some(true), Some(false)
	streamed := func(ttft, tbt time.Duration) Record {
		return Record{Result: Answered, Stream: true, TTFT: Some(ttft), TBTMean: Some(tbt)}
	}
	for name, c := range map[string]struct {
		record Record
		want   Opt[bool]
	}{
		"at both objectives":        {streamed(time.Second, 100*ms), yes},
		"a late first token":        {streamed(1001*ms, ms), no},
		"slow tokens":               {streamed(ms, 101*ms), no},
		"not streamed, in time":     {Record{Result: Answered, Total: 2 * time.Second, Tokens: Tokens{Output: 10}}, yes},
		"not streamed, late":        {Record{Result: Answered, Total: 2001 * ms, Tokens: Tokens{Output: 10}}, no},
		"gave up with no token":     {Record{Result: Cancelled, Total: 2 * time.Second}, no},
		"left early":                {Record{Result: Cancelled, Total: 10 * ms}, unknown},
		"left after some tokens":    {Record{Result: Cancelled, Total: time.Minute, TTFT: Some(ms)}, unknown},
		"refused":                   {Record{Result: Rejected}, no},
		"failed":                    {Record{Result: Failed}, no},
		"the client's own mistakes": {Record{Result: Invalid}, unknown},
	} {
		judged, unjudged := c.record, c.record
		judged.JudgeSLO(time.Second, 100*ms, 0)
		unjudged.JudgeSLO(0, 0, 0)
		if judged.WithinSLO != c.want || unjudged.WithinSLO.Known {
			t.Errorf("%s: got %v, want %v; with no objective, got %v", name, judged.WithinSLO, c.want, unjudged.WithinSLO)
		}
	}
}
