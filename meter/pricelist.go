package meter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// ErrNoSuchPrice is returned, wrapped, for a name that a [PriceList] lacks.
var ErrNoSuchPrice = errors.New("no such price")

// PriceList holds prices by name. The zero PriceList is empty.
type PriceList struct {
	prices map[string]Price
	faults map[string]error // entries that are listed but can't be used
}

// Lookup returns a copy of the named price. The error is [ErrNoSuchPrice] for
// a name that is not listed; any other says what is wrong with its entry.
func (l PriceList) Lookup(name string) (*Price, error) {
	if err := l.faults[name]; err != nil {
		return nil, err
	}
	price, ok := l.prices[name]
	if !ok {
		return nil, fmt.Errorf("%w: %q", ErrNoSuchPrice, name)
	}
	price.Tiers = slices.Clone(price.Tiers)
	return &price, nil
}

// Names returns the names that have a usable price, sorted.
func (l PriceList) Names() []string {
	return slices.Sorted(maps.Keys(l.prices))
}

// listedRates are rates as a list gives them, some left out.
type listedRates struct {
	input, cachedInput, cacheWrite, cacheWrite1h, output Opt[Rate]
}

// listedPrice holds the rates for prompts above each length; 0 is the base.
type listedPrice map[int64]listedRates

// complete fills in what the list left out. A tier inherits the rates that are
// listed below it.
func (p listedPrice) complete() Price {
	listed := p[0]
	price := Price{Rates: listed.complete()}
	for _, above := range slices.Sorted(maps.Keys(p)) {
		if above > 0 {
			listed = p[above].over(listed)
			price.Tiers = append(price.Tiers, Tier{Above: above, Rates: listed.complete()})
		}
	}
	return price
}

func (r listedRates) over(below listedRates) listedRates {
	return listedRates{
		input:        cmp.Or(r.input, below.input),
		cachedInput:  cmp.Or(r.cachedInput, below.cachedInput),
		cacheWrite:   cmp.Or(r.cacheWrite, below.cacheWrite),
		cacheWrite1h: cmp.Or(r.cacheWrite1h, below.cacheWrite1h),
		output:       cmp.Or(r.output, below.output),
	}
}

func (r listedRates) complete() Rates {
	// A write price of 0, as DeepSeek has, means that a write costs nothing
	// extra. The tokens are still a miss.
	write := cmp.Or(r.cacheWrite.Value, r.input.Value)
	return Rates{
		Input:        r.input.Value,
		CachedInput:  cmp.Or(r.cachedInput, r.input).Value,
		CacheWrite:   write,
		CacheWrite1h: cmp.Or(r.cacheWrite1h.Value, write),
		Output:       r.output.Value,
	}
}
