package meter

import (
	"slices"
	"time"
)

// maxGaps bounds the memory of a long stream. Past it, the 95th percentile is
// taken from an even sample of the gaps.
const maxGaps = 1024

// Timing follows the token-bearing events of one stream. The zero value is ready.
type Timing struct {
	first, last, longest time.Duration
	events               int
	gaps                 []float32 // in nanoseconds
	thinning             int       // one gap in 2^thinning is kept
}

// Reset forgets the stream, but keeps its memory for the next one.
func (t *Timing) Reset() { *t = Timing{gaps: t.gaps[:0]} }

// Started reports whether the first token has come.
func (t *Timing) Started() bool { return t.events > 0 }

// First returns the time of the first token.
func (t *Timing) First() time.Duration { return t.first }

// Last returns the time of the latest token.
func (t *Timing) Last() time.Duration { return t.last }

// Token records a token-bearing event, at a time since the request's arrival.
func (t *Timing) Token(at time.Duration) {
	if t.events == 0 {
		t.first = at
	} else {
		t.addGap(at - t.last)
	}
	t.last = at
	t.events++
}

func (t *Timing) addGap(gap time.Duration) {
	t.longest = max(t.longest, gap)
	if t.events%(1<<t.thinning) != 0 {
		return
	}
	if len(t.gaps) == maxGaps {
		for i := range maxGaps / 2 {
			t.gaps[i] = t.gaps[2*i+1]
		}
		t.gaps = t.gaps[:maxGaps/2]
		t.thinning++
	}
	t.gaps = append(t.gaps, float32(gap))
}

// Fill sets the record's TTFT and TBT. The record's output tokens must be set:
// an event can carry several tokens, so the mean is over tokens and not events.
func (t *Timing) Fill(r *Record) {
	if t.events == 0 {
		return
	}
	r.TTFT = Some(t.first)
	if r.Tokens.Output > 1 {
		r.TBTMean = Some((t.last - t.first) / time.Duration(r.Tokens.Output-1))
	}
	if len(t.gaps) > 0 {
		slices.Sort(t.gaps)
		nearestRank := (len(t.gaps)*95+99)/100 - 1
		r.TBTP95, r.TBTMax = Some(min(time.Duration(t.gaps[nearestRank]), t.longest)), Some(t.longest)
	}
}
