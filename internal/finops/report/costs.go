package report

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/fleet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// plan returns the request's plan for the fleet, or else the ledger's.
func (req Request) plan(ctx context.Context, reader *ledger.Reader) (finance.Plan, error) {
	if req.Plan != nil {
		return *req.Plan, nil
	}
	return reader.Plan(ctx)
}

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

// withoutFleetTerms keeps the thresholds that a team is held to, and what its costs are worked out from.
func withoutFleetTerms(plan finance.Plan) finance.Plan {
	limits := map[finance.Number]finance.Limit{}
	for number, limit := range plan.Limits {
		if number != finance.SpendToBudget {
			limits[number] = finance.Limit{Threshold: limit.Threshold}
		}
	}
	return finance.Plan{IdleRule: plan.IdleRule, Overhead: plan.Overhead, ModelOverhead: plan.ModelOverhead, Limits: limits}
}

// gathered is rows that are added up by some of their labels.
type gathered[Row any] struct {
	by         grouping
	dimensions []ledger.Dimension
	rows       map[ledger.Group]*Row // the keys have no sums
}

func gather[Row any](by grouping) gathered[Row] {
	return gathered[Row]{by, by.query(Request{}).By, map[ledger.Group]*Row{}}
}

func (g gathered[Row]) at(start time.Time, labels *ledger.Labels) *Row {
	key := ledger.Group{Start: start, Labels: fleet.Keep(labels, g.dimensions)}
	if g.rows[key] == nil {
		g.rows[key] = new(Row)
	}
	return g.rows[key]
}

func (g gathered[Row]) sorted() []ledger.Group {
	return slices.SortedFunc(maps.Keys(g.rows), g.by.compare)
}

// costRows adds up an allocation by a grouping.
func costRows(by grouping, a *fleet.Allocation) (rows []*fleet.Row, total *fleet.Row) {
	all, total := gather[fleet.Row](by), new(fleet.Row)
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

// tableOfFields returns a table with no rows yet, whose columns are the grouping's and then those of a total.
func tableOfFields(by grouping, total []field) *Table {
	t := tabulate(by, nil, nil)
	for _, f := range total {
		t.columns, t.total = append(t.columns, f.column), append(t.total, f.value)
	}
	return t
}

func (t *Table) addFields(cells []cell, fields []field) {
	for _, f := range fields {
		cells = append(cells, f.value)
	}
	t.rows = append(t.rows, cells)
}

// narrowed returns the table with only the grouping's columns and some others.
func (t *Table) narrowed(by grouping, names ...string) *Table {
	narrow, header := &Table{rows: make([][]cell, len(t.rows))}, t.header()
	for _, name := range append(by.names(), names...) {
		i := slices.Index(header, name)
		narrow.columns, narrow.total = append(narrow.columns, t.columns[i]), append(narrow.total, t.total[i])
		for r, row := range t.rows {
			narrow.rows[r] = append(narrow.rows[r], row[i])
		}
	}
	return narrow
}

// showAs gives a wide table its views for a terminal, followed by the annexes that have rows.
func (t *Table) showAs(title string, views ...annex) {
	t.title, t.views = title, views
	for _, a := range t.annexes {
		if len(a.rows) > 0 {
			t.views = append(t.views, a)
		}
	}
}

// quantity shows a sum of floats to six places, or fewer where those would only show its rounding.
func quantity(n float64, known bool) cell {
	places := 6
	if n >= 1e4 {
		places = max(0, 9-int(math.Log10(n)))
	}
	return decimal(meter.Opt[float64]{Value: n, Known: known}, places)
}

func quotient(part, whole float64) cell { return quantity(part/whole, whole > 0) }

func dollars(amount meter.USD, known bool) cell {
	if !known {
		return null
	}
	return money(amount)
}

// dollarsPer divides an amount, if it is known and there is something to divide by.
func dollarsPer(amount meter.USD, known bool, whole float64) cell {
	return dollars(finance.Scale(amount, 1/whole), known && whole > 0)
}
