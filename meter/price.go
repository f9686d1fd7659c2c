package meter

// Rate is the price of a million tokens.
type Rate = USD

// Rates are the prices of each kind of token, per million. Every field is set:
// one that the source left out has taken the price of the kind it belongs to.
type Rates struct {
	Input        Rate
	CachedInput  Rate
	CacheWrite   Rate
	CacheWrite1h Rate
	Output       Rate
}

// Tier replaces a price's rates for the whole of a request whose prompt is
// longer than Above tokens.
type Tier struct {
	Above int64
	Rates Rates
}

// Price is what a model's tokens cost.
type Price struct {
	Rates Rates
	Tiers []Tier // by rising Above
}

// Cost is what one request's tokens cost. Each part is rounded once.
type Cost struct {
	Cached   USD
	Uncached USD // cache writes included
	Output   USD
	Saved    USD // against a prompt that missed the cache altogether
	Lost     USD // what the record's lost tokens cost beyond hits

	DownshiftSaved USD // against the same tokens at the price of the model that was asked for
}

// Total returns the sum of the parts.
func (c Cost) Total() USD { return c.Cached + c.Uncached + c.Output }
