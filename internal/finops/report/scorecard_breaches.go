package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	mostDrivers = 3
	noTeam      = "(no team)"
)

// breach is a number of a row that is beyond its threshold.
type breach struct {
	finance.Limit
	number finance.Number
	row    *scoreRow
}

func (s *scores) breaches(r *scoreRow) (breaches []breach) {
	for _, n := range finance.Numbers {
		limit, limited := s.limits[n]
		if value := r.Value(n, r.budget); limited && value.Known && n.Breaches(value.Value, limit) {
			breaches = append(breaches, breach{limit, n, r})
		}
	}
	return breaches
}

// drivers names the teams that do most to cause the breach, the worst first.
func (b breach) drivers() string {
	shortfall := func(team string) float64 { return b.row.teams[team].Shortfall(b.number, b.Threshold) }
	teams := slices.SortedFunc(maps.Keys(b.row.teams), func(x, y string) int {
		return cmp.Or(cmp.Compare(shortfall(y), shortfall(x)), cmp.Compare(x, y))
	})
	var names []string
	for _, team := range teams[:min(len(teams), mostDrivers)] {
		if shortfall(team) > 0 {
			names = append(names, cmp.Or(team, noTeam))
		}
	}
	return strings.Join(names, ", ")
}

// breachTable lists those of some rows.
func (s *scores) breachTable(rows ...*scoreRow) *Table {
	t := &Table{columns: []column{
		{"scope", texts}, {"number", texts}, {"value", numbers}, {"threshold", numbers}, {"owner", texts}, {"teams", texts}, {"action", texts},
	}}
	for _, row := range rows {
		scope := "total"
		if row != s.total {
			scope = row.name()
		}
		for _, b := range s.breaches(row) {
			t.rows = append(t.rows, []cell{
				label(scope), cell(b.number), row.number(b.number), decimal(meter.Some(b.Threshold), 9),
				label(b.Owner), label(b.drivers()), label(b.Action),
			})
		}
	}
	return t
}

// name joins the row's labels.
func (r *scoreRow) name() string {
	labels := make([]string, len(r.cells))
	for i, c := range r.cells {
		labels[i] = cmp.Or(string(c), "(none)")
	}
	return strings.Join(labels, " / ")
}
