package report

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

// rulesShown is how many volatile lines one row gives a rule for.
const rulesShown = 3

var missMeasures = []measure{
	requests,
	{"lost_tokens", func(s ledger.Sums) cell { return count(s.LostTokens) }},
	{"lost_usd", func(s ledger.Sums) cell { return ifPriced(s, s.Lost) }},
}

// misses ranks the causes of cache misses by what they cost.
func misses(ctx context.Context, reader *ledger.Reader, req Request) (*Table, error) {
	chosen, err := parseGrouping(req.By, "team", "model")
	if err != nil {
		return nil, err
	}
	by := chosen.with(ledger.Cause)
	byLine, err := by.with(ledger.Line).groups(ctx, reader, req)
	if err != nil {
		return nil, err
	}
	lines, err := ledger.VolatileLines.All(ctx, reader)
	if err != nil {
		return nil, err
	}

	byLine = slices.DeleteFunc(byLine, func(g ledger.Group) bool { return g.Labels[ledger.Cause] == "" })
	slices.SortStableFunc(byLine, func(a, b ledger.Group) int { return cmp.Or(by.compare(a, b), byLoss(a, b)) })
	var rows []missRow
	for _, group := range byLine {
		if len(rows) == 0 || by.compare(rows[len(rows)-1].Group, group) != 0 {
			rows = append(rows, missRow{Group: ledger.Group{Start: group.Start, Labels: group.Labels}})
		}
		rows[len(rows)-1].add(group, lines)
	}
	slices.SortStableFunc(rows, func(a, b missRow) int { return byLoss(a.Group, b.Group) })

	groups, suggestions := make([]ledger.Group, len(rows)), make([]cell, len(rows))
	for i, row := range rows {
		groups[i], suggestions[i] = row.Group, label(row.suggestion())
	}
	table := tabulate(by, groups, missMeasures)
	table.addNotes("suggestion", suggestions)
	return table, addHoldout(ctx, table, reader, chosen, req)
}

func byLoss(a, b ledger.Group) int {
	return cmp.Or(cmp.Compare(b.Lost, a.Lost), cmp.Compare(b.LostTokens, a.LostTokens), cmp.Compare(b.Requests, a.Requests))
}

type missRow struct {
	ledger.Group
	rules   []string // for the lines that cost most
	learned bool     // one of its lines is moved by now
}

func (r *missRow) add(group ledger.Group, lines map[string]cache.VolatileLine) {
	r.Add(group.Sums)
	line, known := lines[group.Labels[ledger.Line]]
	if known && len(r.rules) < rulesShown && !slices.Contains(r.rules, line.Pattern.Rule()) {
		r.rules, r.learned = append(r.rules, line.Pattern.Rule()), r.learned || line.State == cache.On
	}
}

func (r *missRow) suggestion() string {
	switch {
	case len(r.rules) == 0:
		return cache.Cause(r.Labels[ledger.Cause]).Suggestion()
	case r.learned:
		return "The mode auto now moves it, except in a holdout, a stored response or a prefill. " + cache.SuggestRules(r.rules)
	}
	return cache.SuggestRules(r.rules)
}

var holdoutMeasures = []measure{requests, tokenHitRate, meanTTFT, cost, costPerAnswer, outcomeShare, passRate}

// addHoldout sets the conversations that were left alone beside the rest, in the groups that have any.
func addHoldout(ctx context.Context, table *Table, reader *ledger.Reader, chosen grouping, req Request) error {
	chosen = chosen.without(ledger.Cause, ledger.Line, ledger.Holdout)
	by := chosen.with(ledger.Holdout)
	all, err := by.groups(ctx, reader, req)
	var groups []ledger.Group
	for i, group := range all {
		if group.Labels[ledger.Holdout] != "true" {
			continue
		}
		if i > 0 && chosen.compare(all[i-1], group) == 0 {
			groups = append(groups, all[i-1])
		}
		groups = append(groups, group)
	}
	if len(groups) > 0 {
		comparison := tabulate(by, groups, holdoutMeasures)
		comparison.total = nil
		table.annexes = append(table.annexes, annex{"holdout", comparison})
	}
	return err
}
