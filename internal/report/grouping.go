package report

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
)

// axis is a column that rows are grouped by: a dimension, or else a period.
type axis struct {
	name      string
	dimension ledger.Dimension
	period    *period
}

func allAxes() []axis {
	var axes []axis
	for _, d := range ledger.Dimensions() {
		axes = append(axes, axis{name: d.String(), dimension: d})
	}
	for _, p := range periods {
		axes = append(axes, axis{name: p.name, period: &p})
	}
	return axes
}

// grouping is the axes of a report, in the order of its columns.
type grouping []axis

// parseGrouping forgives case, spaces, empty names and repeats.
func parseGrouping(names []string, fallback ...string) (grouping, error) {
	all := grouping(allAxes())
	var g grouping
	for _, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		if name == "" || slices.Contains(g.names(), name) {
			continue
		}
		i := slices.Index(all.names(), name)
		if i < 0 {
			return nil, unknown("column", name, all.names())
		}
		g = append(g, all[i])
	}
	if len(g) == 0 && len(fallback) > 0 {
		return parseGrouping(fallback)
	}
	return g, nil
}

// with returns the grouping with one more dimension, at its end if it is new.
func (g grouping) with(d ledger.Dimension) grouping {
	if slices.Contains(g.names(), d.String()) {
		return g
	}
	return append(slices.Clip(g), axis{name: d.String(), dimension: d})
}

func (g grouping) without(dimensions ...ledger.Dimension) grouping {
	return slices.DeleteFunc(slices.Clone(g), func(a axis) bool { return a.period == nil && slices.Contains(dimensions, a.dimension) })
}

func (g grouping) names() []string {
	names := make([]string, len(g))
	for i, a := range g {
		names[i] = a.name
	}
	return names
}

// groups reads the sums that a request covers, sorted by the axes in turn.
func (g grouping) groups(ctx context.Context, reader *ledger.Reader, req Request) ([]ledger.Group, error) {
	query := ledger.Grouping{From: req.From, To: req.To}
	for _, a := range g {
		if a.period == nil {
			query.By = append(query.By, a.dimension)
		} else {
			query.Period = func(t time.Time) (start, end time.Time) { return g.bounds(t.In(req.Zone)) }
		}
	}
	groups, err := reader.Groups(ctx, query)
	slices.SortFunc(groups, g.compare)
	return groups, err
}

// bounds returns the time around t in which no period changes: a week that is
// also grouped by month can be two rows.
func (g grouping) bounds(t time.Time) (start, end time.Time) {
	for _, a := range g {
		if a.period == nil {
			continue
		}
		from, to := a.period.bounds(t)
		if start.IsZero() || from.After(start) {
			start = from
		}
		if end.IsZero() || to.Before(end) {
			end = to
		}
	}
	return start, end
}

func (g grouping) compare(x, y ledger.Group) int {
	for _, a := range g {
		if order := a.compare(&x, &y); order != 0 {
			return order
		}
	}
	return 0
}

func (a axis) compare(x, y *ledger.Group) int {
	if a.period == nil {
		return cmp.Compare(x.Labels[a.dimension], y.Labels[a.dimension])
	}
	xStart, _ := a.period.bounds(x.Start)
	yStart, _ := a.period.bounds(y.Start)
	return xStart.Compare(yStart)
}

// cells returns what a group shows in the grouping's columns.
func (g grouping) cells(group ledger.Group) []cell {
	cells := make([]cell, len(g))
	for i, a := range g {
		if a.period == nil {
			cells[i] = label(group.Labels[a.dimension])
		} else {
			cells[i] = label(a.period.label(group.Start))
		}
	}
	return cells
}
