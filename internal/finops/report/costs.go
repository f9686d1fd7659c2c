package report

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/fleet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// costQuery returns the grouping that a request asks for, and the query of the fleet's cost by it.
func costQuery(ctx context.Context, reader *ledger.Reader, req Request, fallback string) (grouping, fleet.Query, error) {
	by, err := parseGrouping(req.By, fallback)
	if err != nil {
		return nil, fleet.Query{}, err
	}
	plan, err := req.plan(ctx, reader)
	if req.Confined {
		plan = withoutFleetTerms(plan)
	}
	query := fleet.Query{Grouping: by.query(req), Zone: req.Zone, Now: req.Now, Plan: plan}
	if req.Config != nil {
		query.Providers = req.Config.Providers()
	}
	return by, query, err
}

// withoutFleetTerms returns the part of a plan that a team may see: its thresholds, and the rules that its costs
// depend on.
func withoutFleetTerms(plan finance.Plan) finance.Plan {
	limits := map[finance.Number]finance.Limit{}
	for number, limit := range plan.Limits {
		if number != finance.SpendToBudget {
			limits[number] = finance.Limit{Threshold: limit.Threshold}
		}
	}
	return finance.Plan{IdleRule: plan.IdleRule, Overhead: plan.Overhead, ModelOverhead: plan.ModelOverhead, Limits: limits}
}

// rowSet adds up rows by the columns of a grouping.
type rowSet[Row any] struct {
	by         grouping
	dimensions []meter.Dimension
	rows       map[rollup.Group]*Row // the keys have no sums
}

func newRowSet[Row any](by grouping) rowSet[Row] {
	return rowSet[Row]{by, by.query(Request{}).By, map[rollup.Group]*Row{}}
}

func (g rowSet[Row]) at(start time.Time, labels *meter.Labels) *Row {
	key := rollup.Group{Start: start, Labels: fleet.Keep(labels, g.dimensions)}
	if g.rows[key] == nil {
		g.rows[key] = new(Row)
	}
	return g.rows[key]
}

func (g rowSet[Row]) sorted() []rollup.Group {
	return slices.SortedFunc(maps.Keys(g.rows), g.by.compare)
}

// costRows adds up an allocation by a grouping.
func costRows(by grouping, a *fleet.Allocation) (rows []*fleet.Row, total *fleet.Row) {
	all, total := newRowSet[fleet.Row](by), new(fleet.Row)
	for _, row := range a.Rows {
		all.at(row.Start, &row.Labels).Add(row)
		total.Add(row)
	}
	for _, key := range all.sorted() {
		row := all.rows[key]
		row.Start, row.Labels = key.Start, key.Labels
		rows = append(rows, row)
	}
	return rows, total
}
