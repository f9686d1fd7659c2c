package report

import (
	"context"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// The measures that several reports show.
var (
	requests      = measure{"requests", func(s ledger.Sums) cell { return count(s.Requests) }}
	tokenHitRate  = measure{"token_hit_rate", func(s ledger.Sums) cell { return ratio(s.CachedTokens, s.KnownPromptTokens) }}
	meanTTFT      = measure{"ttft_mean_ms", func(s ledger.Sums) cell { return millis(s.TTFTMicros, s.FirstTokens) }}
	cost          = measure{"cost_usd", func(s ledger.Sums) cell { return ifPriced(s, s.Cost) }}
	costPerAnswer = measure{"cost_per_answer_usd", perAnswer}
)

var usageMeasures = []measure{
	requests,
	{"answers", func(s ledger.Sums) cell { return count(s.Answers) }},
	{"prompt_tokens", func(s ledger.Sums) cell { return count(s.PromptTokens) }},
	{"cached_tokens", func(s ledger.Sums) cell { return count(s.CachedTokens) }},
	{"uncached_tokens", func(s ledger.Sums) cell { return count(s.UncachedTokens()) }},
	{"output_tokens", func(s ledger.Sums) cell { return count(s.OutputTokens) }},
	tokenHitRate,
	meanTTFT,
	cost,
	{"saved_usd", func(s ledger.Sums) cell { return ifPriced(s, s.Saved) }},
	{"downshift_saved_usd", func(s ledger.Sums) cell { return ifPriced(s, s.DownshiftSaved) }},
	{"wasted_usd", func(s ledger.Sums) cell { return ifPriced(s, s.Wasted) }},
	costPerAnswer,
	{"unpriced_requests", func(s ledger.Sums) cell { return count(s.Unpriced) }},
}

// usage reports what was used and what it cost.
func usage(ctx context.Context, reader *ledger.Reader, req Request) (*Table, error) {
	by, err := parseGrouping(req.By, "team", "model")
	if err != nil {
		return nil, err
	}
	groups, err := by.groups(ctx, reader, req)
	if err != nil {
		return nil, err
	}
	table := tabulate(by, groups, usageMeasures)
	table.whole = new(ledger.Sums)
	for i := range groups {
		table.whole.Add(groups[i].Sums)
	}
	return table, nil
}

// ifPriced hides an amount that would make unpriced requests look free. A
// refusal that cost 0 does not make the rest of its row priced.
func ifPriced(s ledger.Sums, amount meter.USD) cell {
	if s.Unpriced > 0 && s.Cost == 0 {
		return null
	}
	return money(amount)
}

func perAnswer(s ledger.Sums) cell {
	if s.Answers == 0 {
		return null
	}
	answers := meter.USD(s.Answers)
	return ifPriced(s, (s.Cost+answers/2)/answers)
}
