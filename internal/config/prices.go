package config

import (
	"cmp"
	"errors"

	"github.com/sluice-gateway/sluice/meter"
)

// priceBook holds the lists in which a price's name is looked up, in order.
type priceBook struct {
	lists      []meter.PriceList
	incomplete bool // price_file is wrong, so a name that is not found may be right
}

func readPriceBook(file value) priceBook {
	builtin := meter.BuiltinPrices()
	var text string
	if file.fileText(&text) {
		own, err := meter.ParseLiteLLM([]byte(text))
		if err == nil {
			return priceBook{lists: []meter.PriceList{own, builtin}}
		}
		file.errorf("cannot be used (%v); give a JSON file in LiteLLM's format", err)
	}
	return priceBook{lists: []meter.PriceList{builtin}, incomplete: file.given()}
}

// read reads a price that is named or written out. It returns nil for none.
func (b priceBook) read(v value) *meter.Price {
	switch {
	case !v.given() || v.empty():
		return nil
	case v.is(scalar):
		return b.lookup(v)
	default:
		return readInlinePrice(v.section())
	}
}

func (b priceBook) lookup(v value) *meter.Price {
	var name string
	if !v.name(&name) || b.incomplete {
		return nil
	}
	var known []string
	for _, l := range b.lists {
		price, err := l.Lookup(name)
		if err == nil {
			return price
		}
		if !errors.Is(err, meter.ErrNoSuchPrice) {
			v.errorf("cannot be used (%v); write the price out, as {input: 0.27, output: 1.10}", err)
			return nil
		}
		known = append(known, l.Names()...)
	}
	best, _ := nearest(name, known)
	v.errorf("names the unknown price %q; use the nearest, %q, or write it out, as {input: 0.27, output: 1.10}", v.node.text, best)
	return nil
}

// givenRates are rates as written, before those left out are filled in.
type givenRates struct {
	input, cachedInput, cacheWrite, cacheWrite1h, output *meter.Rate
}

// read replaces the rates that s gives.
func (g *givenRates) read(s *section) {
	convert(s.require("input", "add the dollars per million prompt tokens"), &g.input, parseRate)
	convert(s.key("cached_input"), &g.cachedInput, parseRate)
	convert(s.key("cache_write"), &g.cacheWrite, parseRate)
	convert(s.key("cache_write_1h"), &g.cacheWrite1h, parseRate)
	convert(s.key("output"), &g.output, parseRate)

	// No model costs a hundredth of a cent per million tokens, but many cost
	// that per token, which is how other tools write it.
	const suspect meter.Rate = 100_000
	if r := g.filled(); r.Input > 0 && r.Input < suspect {
		s.warnf("looks like a price per token; write dollars per million tokens")
	} else if g.input != nil && r.CachedInput > r.Input {
		s.warnf("charges more for cached_input than for input; check that they are not swapped")
	}
}

func (g *givenRates) filled() meter.Rates {
	free := new(meter.Rate)
	return meter.Rates{
		Input:        *cmp.Or(g.input, free),
		CachedInput:  *cmp.Or(g.cachedInput, g.input, free),
		CacheWrite:   *cmp.Or(g.cacheWrite, g.input, free),
		CacheWrite1h: *cmp.Or(g.cacheWrite1h, g.cacheWrite, g.input, free),
		Output:       *cmp.Or(g.output, free),
	}
}

func parseRate(s string) (*meter.Rate, error) {
	rate, err := meter.ParseUSD(s)
	if err != nil || rate < 0 {
		return nil, errors.New("is not a price; write dollars per million tokens, like 0.27, with at most nine decimals")
	}
	return &rate, nil
}

func readInlinePrice(s *section) *meter.Price {
	var rates givenRates
	rates.read(s)
	if rates.output == nil {
		s.warnf("has no output, so output tokens are free; add it, unless the model only embeds or reranks")
	}
	price := &meter.Price{Rates: rates.filled()}

	// Each tier starts from the rates that were written for the one below it.
	below := 0
	for _, item := range s.key("tiers").items() {
		tier := item.section()
		var above int
		v := tier.require("above", "add the prompt length, in tokens, beyond which the tier applies")
		if v.integer(&above, 1) && above <= below {
			v.errorf("is not above the tier before it; list tiers from the shortest prompt to the longest")
		}
		rates.read(tier)
		price.Tiers = append(price.Tiers, meter.Tier{Above: int64(above), Rates: rates.filled()})
		below = above
	}
	return price
}
