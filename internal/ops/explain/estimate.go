package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// LogOptions says what an estimate is to assume.
type LogOptions struct {
	Options
	Layout      cache.Layout
	CacheTokens int
	PrefillRate float64 // in tokens a second
	// Price is for every model. If it is nil, each has its own from Prices, or none.
	Price  *meter.Price
	Prices map[string]*meter.Price
	// SkipInvalid passes over the lines that are not valid requests.
	SkipInvalid bool
}

// Estimate is what the requests in a log would gain from standardising.
type Estimate struct {
	File     string `json:"file"`
	Requests int    `json:"requests"`
	// Unpriced counts those of the requests that are missing from all sums of dollars.
	Unpriced int `json:"unpriced_requests"`
	// Other counts the calls that were left out because they are not conversations, such as embeddings.
	Other int `json:"other_requests"`
	// Invalid counts the lines that were passed over, and Problems says what is wrong with the first few.
	Invalid  int      `json:"invalid_lines"`
	Problems []string `json:"problems"`

	AsSent Outcome `json:"as_sent"`
	Safe   Outcome `json:"safe"`
	Auto   Outcome `json:"auto"`
	// Templates share what Auto gains over Safe. The greatest saving is first.
	Templates   []Saving    `json:"templates"`
	Assumptions Assumptions `json:"assumptions"`
}

// Outcome is how a log's prompts would fare in one mode.
type Outcome struct {
	Tokens  int64      `json:"prompt_tokens"`
	Cached  int64      `json:"cached_tokens"`
	HitRate float64    `json:"hit_rate"`
	Cost    *meter.USD `json:"prompt_cost_usd"` // nil if no request has a price
	// PrefillMs is the mean time to compute a prompt's uncached tokens, which is the part of TTFT that a cache saves.
	PrefillMs float64 `json:"mean_prefill_ms"`
}

// Saving is what one learned template would save. It holds no value from any prompt.
type Saving struct {
	ID       string     `json:"id"`
	Source   string     `json:"source"`
	Requests int        `json:"requests"` // to which it was applied
	Tokens   int64      `json:"saved_tokens"`
	Cost     *meter.USD `json:"saved_usd"`          // nil if none of its requests has a price
	TTFTMs   float64    `json:"mean_saved_ttft_ms"` // on each of its requests
	Before   string     `json:"before"`
	After    string     `json:"after"`
}

// Assumptions are the figures that an Estimate rests on.
type Assumptions struct {
	BytesPerToken float64 `json:"bytes_per_token"`
	CacheTokens   int     `json:"cache_tokens"`
	PrefillRate   float64 `json:"prefill_tokens_per_second"`
	ToolsFirst    bool    `json:"tools_first"`
	SystemInPlace bool    `json:"system_in_place"`
	// These are in dollars per million tokens. They are nil unless one price is for every model.
	InputPrice  *meter.Rate `json:"input_price"`
	CachedPrice *meter.Rate `json:"cached_price"`
}

// Log replays a log's requests in their order, as one team's, from a cold start. It takes
// time in proportion to the log's length, and no more memory for a long log than for a short one.
func Log(ctx context.Context, f *File, o LogOptions) (Estimate, error) {
	const mostProblems = 5
	e := Estimate{File: f.name, Problems: []string{}, Assumptions: o.assumptions()}
	if _, err := o.teamSettings(); err != nil {
		return e, err
	}
	r := newReplay(o.CacheTokens, o.Layout)
	for ctx.Err() == nil {
		line, err := f.log.next()
		if errors.Is(err, io.EOF) {
			return e, e.finish(r)
		} else if err != nil {
			return e, fmt.Errorf("%s:%d: %w", f.name, f.log.number, err)
		}
		s, isConversation, err := o.read(line)
		switch {
		case err != nil && !o.SkipInvalid:
			return e, fmt.Errorf("%s:%d: %w (--skip-invalid passes over such lines)", f.name, f.log.number, err)
		case err != nil:
			if e.Invalid++; e.Invalid <= mostProblems {
				e.Problems = append(e.Problems, fmt.Sprintf("line %d: %v", f.log.number, err))
			}
		case !isConversation:
			e.Other++
		default:
			r.send(s, cmp.Or(o.Price, o.Prices[s.model]))
		}
	}
	return e, ctx.Err()
}

func (o *LogOptions) read(line []byte) (s source, isConversation bool, err error) {
	e, err := readEntry(line)
	if err != nil || e.api != nil && !converses(e.api) {
		return s, false, err
	}
	api := cmp.Or(wire.Named(o.API), e.api)
	if api == nil {
		api = wire.Guess(e.body)
	}
	if !converses(api) {
		return s, false, nil
	}
	s, err = newSource(withoutNeedlessEscapes(e.body), api, o.Options)
	return s, true, err
}

func (o *LogOptions) assumptions() Assumptions {
	a := Assumptions{BytesPerToken: 1 / tokenRates.PerByte, CacheTokens: o.CacheTokens, PrefillRate: o.PrefillRate}
	a.ToolsFirst, a.SystemInPlace = o.Layout.ToolsFirst, o.Layout.SystemInPlace
	if o.Price != nil {
		a.InputPrice, a.CachedPrice = &o.Price.Rates.Input, &o.Price.Rates.CachedInput
	}
	return a
}

func (e *Estimate) finish(r *replay) error {
	if r.requests == 0 {
		err := fmt.Errorf("%s has no request for chat completions, Responses or Messages", e.File)
		if len(e.Problems) > 0 {
			err = fmt.Errorf("%w; %s", err, e.Problems[0])
		}
		return err
	}
	e.Requests, e.Unpriced = r.requests, r.requests-r.priced
	meanMs := func(tokens int64, requests int) float64 {
		return 1000 * float64(tokens) / e.Assumptions.PrefillRate / float64(requests)
	}
	outcome := func(mode config.StandardizeMode) Outcome {
		total := r.lanes[mode].total
		return Outcome{
			Tokens: total.tokens, Cached: total.cached, HitRate: float64(total.cached) / float64(max(total.tokens, 1)),
			Cost: ifPriced(total.cost, r.priced), PrefillMs: meanMs(total.uncached(), r.requests),
		}
	}
	e.AsSent, e.Safe, e.Auto = outcome(config.StandardizeOff), outcome(config.StandardizeSafe), outcome(config.StandardizeAuto)
	e.Templates = []Saving{}
	for _, t := range r.credits.ranked() {
		before, after := t.template.Preview()
		e.Templates = append(e.Templates, Saving{
			ID: t.template.ID, Source: string(t.template.Source), Requests: t.requests, Tokens: t.tokens,
			Cost: ifPriced(t.cost, t.priced), TTFTMs: meanMs(t.tokens, t.requests), Before: before, After: after,
		})
	}
	return nil
}

func ifPriced(cost meter.USD, priced int) *meter.USD {
	if priced == 0 {
		return nil
	}
	return &cost
}
