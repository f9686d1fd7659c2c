package console

import (
	"fmt"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/sluice-gateway/sluice/meter"
)

// pricedPart is those of a request's tokens that have one price.
type pricedPart struct {
	name   string
	tokens int64
	rate   meter.Rate
}

// pricedParts leaves out the kinds that a request has none of.
func pricedParts(t meter.Tokens, rates meter.Rates) []pricedPart {
	return slices.DeleteFunc([]pricedPart{
		{"Cached prompt", t.Cached, rates.CachedInput},
		{"Uncached prompt", t.Uncached() - t.CacheWrite, rates.Input},
		{"Written to the cache", t.CacheWrite - t.CacheWrite1h, rates.CacheWrite},
		{"Written for an hour", t.CacheWrite1h, rates.CacheWrite1h},
		{"Output", t.Output, rates.Output},
	}, func(p pricedPart) bool { return p.tokens == 0 })
}

// amount is rounded as the meter rounds, to a billionth of a dollar.
func (p pricedPart) amount() meter.USD {
	return meter.USD(decimal.NewFromInt(p.tokens).Mul(decimal.NewFromInt(int64(p.rate))).Shift(-6).Round(0).IntPart())
}

// costPanel has a line for each price and shows amounts exactly, so that each line and the sum can be checked.
func (v *visit) costPanel(r *meter.Record) *panel {
	spec := tableSpec{
		id: "cost", title: "Cost, worked out", columns: []string{"part", "tokens", "price", "amount_usd"},
		decorate: func(r row, column string, c *cell) {
			if termOf(column).unit == dollars && r[column] != "" {
				c.Text = exactDollars(r[column])
			} else if r[column] == "" {
				c.Text = ""
			}
		},
	}
	parts, cost := pricedParts(r.Tokens.Clamped(), r.Price.Value), r.Cost.Value
	switch {
	case !r.Cost.Known:
		spec.empty = "Its model has no price, so it is metered only in tokens."
	case !r.Price.Known || len(parts) == 0:
		spec.empty = "No tokens were charged for it, so it cost nothing."
	}
	if spec.empty != "" {
		return v.table(spec)
	}

	var tokens int64
	rest := cost.Total()
	for _, p := range parts {
		tokens, rest = tokens+p.tokens, rest-p.amount()
		spec.rows = append(spec.rows, row{"part": value(p.name), "tokens": numeric(p.tokens), "price": value(p.rate.String()), "amount_usd": value(p.amount().String())})
	}
	if rest != 0 {
		name := "Rounding" // the meter rounds some lines together
		if max(rest, -rest) > meter.USD(len(parts)) {
			name = "Adjustment"
		}
		spec.rows = append(spec.rows, row{"part": value(name), "amount_usd": value(rest.String())})
	}
	spec.total = row{"tokens": numeric(tokens), "amount_usd": value(cost.Total().String())}
	pane := v.table(spec)
	if total := pane.Table.Total; total != nil {
		total[2].Text, total[3].Text = "", exactDollars(spec.total["amount_usd"])
	}
	note := func(when bool, format string, args ...any) {
		if when {
			pane.Notes = append(pane.Notes, item{Text: fmt.Sprintf(format, args...)})
		}
	}
	note(r.UsageSource == meter.Estimated, "The engine gave no usage, so the tokens are estimated.")
	note(cost.Saved > 0, "Caching saved $%s.", cost.Saved)
	note(cost.DownshiftSaved > 0, "The smaller model saved $%s.", cost.DownshiftSaved)
	note(r.GPUCost.Known, "Its share of its replica's busy GPU cost is $%s, which is not added to this.", r.GPUCost.Value)
	return pane
}
