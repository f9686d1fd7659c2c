package explain

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/diagnose"
	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/meter"
)

// mostCredits bounds the templates that are counted. A Library holds fewer, but replaces those that fall idle.
const mostCredits = 1024

// credits is what each template has saved, by its id.
type credits map[string]*credit

type credit struct {
	template *learned.Template // the latest version
	gain
	requests, priced int
}

// gain is the uncached tokens and the dollars that were saved. It is negative for a loss.
type gain struct {
	tokens int64
	cost   meter.USD
}

// share divides one request's gain among the templates that were applied to it, by their
// shares of its miss in the mode safe. If it had no such miss, they have equal parts.
func (c credits) share(matched []cache.Matched, shares []diagnose.Share, g gain, priced bool) {
	applied := slices.DeleteFunc(slices.Clone(matched), func(m cache.Matched) bool { return !m.Applied })
	weight := func(m cache.Matched) int {
		if i := slices.IndexFunc(shares, func(s diagnose.Share) bool { return s.Template == m.ID }); i >= 0 {
			return shares[i].Weight
		}
		return 0
	}
	if !slices.ContainsFunc(applied, func(m cache.Matched) bool { return weight(m) > 0 }) {
		weight = func(cache.Matched) int { return 1 }
	}
	rest := 0
	for _, m := range applied {
		rest += weight(m)
	}
	for _, m := range applied {
		// Each takes its part of what is left, so that rounding loses nothing.
		fraction := float64(weight(m)) / float64(max(rest, 1))
		part := gain{int64(fraction * float64(g.tokens)), meter.USD(fraction * float64(g.cost))}
		g, rest = gain{g.tokens - part.tokens, g.cost - part.cost}, rest-weight(m)

		to := c[m.ID]
		if to == nil {
			to = new(credit)
			c[m.ID] = to
		}
		to.template, to.gain = m.Template, gain{to.tokens + part.tokens, to.cost + part.cost}
		to.requests++
		if priced {
			to.priced++
		}
	}
	if len(c) > mostCredits {
		for _, least := range c.ranked()[mostCredits/2:] {
			delete(c, least.template.ID)
		}
	}
}

// ranked puts the greatest saving first.
func (c credits) ranked() []*credit {
	return slices.SortedFunc(maps.Values(c), func(a, b *credit) int {
		return cmp.Or(cmp.Compare(b.tokens, a.tokens), cmp.Compare(a.template.ID, b.template.ID))
	})
}
