package report

import (
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// measure is a column that is worked out from a row's sums.
type measure struct {
	name  string
	value func(rollup.Sums) cell
}

// tabulate makes a row of each group, and a total from all their sums.
func tabulate(by grouping, groups []rollup.Group, measures []measure) *table {
	row := func(cells []cell, sums rollup.Sums) []cell {
		for _, m := range measures {
			cells = append(cells, m.value(sums))
		}
		return cells
	}
	t := new(table)
	for _, a := range by {
		kind := texts
		if a.period == nil && a.dimension.IsBoolean() {
			kind = booleans
		}
		t.columns = append(t.columns, column{a.name, kind})
	}
	for _, m := range measures {
		t.columns = append(t.columns, column{m.name, numbers})
	}
	var total rollup.Sums
	for _, group := range groups {
		t.rows = append(t.rows, row(by.cells(group), group.Sums))
		total.Add(group.Sums)
	}
	t.total = row(make([]cell, len(by)), total)
	return t
}

// The measures that several reports show.
var (
	requests      = measure{"requests", func(s rollup.Sums) cell { return count(s.Requests) }}
	tokenHitRate  = measure{"token_hit_rate", func(s rollup.Sums) cell { return ratio(s.CachedTokens, s.KnownPromptTokens) }}
	meanTTFT      = measure{"ttft_mean_ms", func(s rollup.Sums) cell { return millis(s.TTFTMicros, s.FirstTokens) }}
	cost          = measure{"cost_usd", func(s rollup.Sums) cell { return ifPriced(s, s.Cost) }}
	costPerAnswer = measure{"cost_per_answer_usd", perAnswer}
)

// ifPriced returns null if some requests had no price and the rest cost nothing, since 0 would make them look
// free. A refusal is priced at 0, and so does not make its row count as priced.
func ifPriced(s rollup.Sums, amount meter.USD) cell {
	if s.Unpriced > 0 && s.Cost == 0 {
		return null
	}
	return money(amount)
}

func perAnswer(s rollup.Sums) cell {
	if s.Answers == 0 {
		return null
	}
	answers := meter.USD(s.Answers)
	return ifPriced(s, (s.Cost+answers/2)/answers)
}

// The measures of outcomes that several reports show.
var (
	outcomeShare = measure{"outcome_share", func(s rollup.Sums) cell { return ratio(s.TasksWithOutcome, s.Tasks) }}
	passRate     = measure{"pass_rate", func(s rollup.Sums) cell { return ratio(s.PassedTasks, s.Quality().Calls) }}
)
