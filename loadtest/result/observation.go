// Package result judges the requests of a replay, real or virtual, and sums them up.
package result

import "time"

// End is how a request ended.
type End uint8

// The ends of a request.
const (
	Answered End = iota
	Refused      // with 429 or 503
	Failed
)

// Observation is what a client saw of one request.
type Observation struct {
	Sent time.Duration // since the start of the run
	Lag  time.Duration // how late it was sent, in real time

	End     End
	Problem string // why it was not answered

	Class    string // known only in virtual time
	Streamed bool
	TTFT     time.Duration // only for a stream
	Total    time.Duration // to the last token, or to the refusal or failure

	PromptTokens, CachedTokens, OutputTokens int
	// CacheReported says that the server gave a count of cached tokens, if only 0.
	CacheReported bool

	Model      string // the model that answered: x-sluice-model, else the body's
	Degraded   string // x-sluice-degraded
	RetryAfter string
}

// TBT returns a stream's mean time between tokens, if it has at least two.
func (o *Observation) TBT() (time.Duration, bool) {
	if !o.Streamed || o.OutputTokens < 2 {
		return 0, false
	}
	return (o.Total - o.TTFT) / time.Duration(o.OutputTokens-1), true
}

// SLO is the objective for a request.
type SLO struct{ TTFT, TBT time.Duration }

// Met judges a request as the gateway's records do. One that is not streamed
// has the two objectives added up for its length.
func (s SLO) Met(o *Observation) bool {
	if o.End != Answered {
		return false
	}
	if !o.Streamed {
		return o.Total <= s.TTFT+s.TBT*time.Duration(o.OutputTokens)
	}
	tbt, _ := o.TBT()
	return o.TTFT <= s.TTFT && tbt <= s.TBT
}

// Price is dollars for a million tokens of each kind.
type Price struct{ Input, CachedInput, Output float64 }

func (p Price) of(o *Observation) float64 {
	uncached := o.PromptTokens - o.CachedTokens
	return (p.Input*float64(uncached) + p.CachedInput*float64(o.CachedTokens) + p.Output*float64(o.OutputTokens)) / 1e6
}

// Terms are what observations are judged and priced by.
type Terms struct {
	SLO   SLO
	Price Price // the zero price gives no cost
	// ModelPrices replace Price for the answers of some models.
	ModelPrices map[string]Price
}

func (t Terms) price(model string) Price {
	if p, ok := t.ModelPrices[model]; ok {
		return p
	}
	return t.Price
}
