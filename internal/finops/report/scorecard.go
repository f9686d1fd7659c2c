package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/fleet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// scorecard reports the six numbers, their sums and their breaches.
func scorecard(ctx context.Context, reader *ledger.Reader, req Request) (*Report, error) {
	card, err := readScores(ctx, reader, req, "team")
	if err != nil {
		return nil, err
	}
	return card.report(), nil
}

// scores is a scorecard before it is laid out.
type scores struct {
	by     grouping
	rows   []*scoreRow
	total  *scoreRow
	limits map[finance.Number]finance.Limit
	req    Request

	imported, replaced meter.USD // as in [fleet.Scorecard]
}

type scoreRow struct {
	fleet.Score
	cells  []cell // in the grouping's columns
	teams  map[string]*fleet.Score
	budget meter.USD
}

func readScores(ctx context.Context, reader *ledger.Reader, req Request, fallback string) (*scores, error) {
	by, query, err := costQuery(ctx, reader, req, fallback)
	if err != nil {
		return nil, err
	}
	card, err := fleet.ReadScorecard(ctx, reader, query)
	if err != nil {
		return nil, err
	}
	s := &scores{by: by, req: req, limits: query.Plan.Limits, total: &scoreRow{cells: make([]cell, len(by))}}
	s.imported, s.replaced = card.Imported, card.Replaced
	s.total.budget = card.Budget(time.Time{})
	all := newRowSet[scoreRow](by)
	for i := range card.Parts {
		part := &card.Parts[i]
		all.at(part.Start, &part.Labels).add(part)
		s.total.add(part)
	}
	for _, key := range all.sorted() {
		row := all.rows[key]
		row.cells, row.budget = by.cells(key), card.Budget(key.Start)
		if row.hasSums() { // imported weeks may have replaced all of its sums
			s.rows = append(s.rows, row)
		}
	}
	return s, nil
}

func (r *scoreRow) add(part *fleet.ScorePart) {
	team := part.Labels[meter.DimTeam]
	if r.teams == nil {
		r.teams = map[string]*fleet.Score{}
	}
	if r.teams[team] == nil {
		r.teams[team] = new(fleet.Score)
	}
	r.teams[team].Add(&part.Score)
	r.Add(&part.Score)
}

func (r *scoreRow) hasSums() bool {
	return r.Busy.Known || r.Paid.Known || r.Committed.Known || r.Spend.Known || r.OffFleet.ProviderSpend.Known || r.QualifiedTasks.Known ||
		r.GoodMinutes.Known || r.ReqMinutes.Known || r.Judged > 0 || len(r.LeadDays) > 0
}

func (r *scoreRow) number(n finance.Number) cell {
	if n == finance.CostPerTask {
		cost, tasks := r.TaskCost()
		return dollarsPer(cost.Value, cost.Known, float64(tasks))
	}
	return decimal(r.Value(n, r.budget), 6)
}

func (s *scores) report() *Report {
	t := tableOfFields(s.by, s.fields(s.total))
	for _, row := range s.rows {
		t.addFields(row.cells, s.fields(row))
	}
	report := &Report{main: t}
	report.annexes = []annex{{"breaches", s.breachTable(append([]*scoreRow{s.total}, s.rows...)...)}, s.missing(s.total).annex(), s.replacedSpend()}
	report.showAs("The fleet's scorecard"+s.req.scope()+".",
		annex{"numbers", t.narrowed(s.by, numberNames()...)},
		annex{"hours", t.narrowed(s.by, "busy_gpu_hours", "busy_source", "named_product_share", "paid_gpu_hours", "committed_gpu_hours", "unseen_gpu_hours")},
		annex{"money", t.narrowed(s.by, "gpu_spend_usd", "billed_usd", "provider_spend_usd", "budget_usd", "qualified_tasks", "uncosted_tasks")},
		annex{"service", t.narrowed(s.by, "good_req_minutes", "req_minutes", "slo_attainment_by_count", "releases")},
	)
	return report
}

// replacedSpend says why the spend differs from the bill's, where imported weeks stand in for some of it.
func (s *scores) replacedSpend() annex {
	t := &table{columns: []column{{"measured_usd", numbers}, {"imported_usd", numbers}}}
	if s.replaced != 0 {
		t.rows = [][]cell{{money(s.replaced), money(s.imported)}}
	}
	return annex{"replaced_spend", t}
}

func numberNames() (names []string) {
	for _, n := range finance.Numbers {
		names = append(names, string(n))
	}
	return names
}

func (s *scores) fields(r *scoreRow) (fields []field) {
	for _, n := range finance.Numbers {
		fields = append(fields, numberField(string(n), r.number(n)))
	}
	var breached []string
	for _, b := range s.breaches(r) {
		breached = append(breached, string(b.number))
	}
	sum := func(name string, n meter.Opt[float64]) field { return numberField(name, quantity(n.Value, n.Known)) }
	tasks, uncosted := null, null
	if r.QualifiedTasks.Known {
		tasks, uncosted = count(r.QualifiedTasks.Value), count(r.OffFleet.UncostedTasks)
	}
	return append(fields,
		numberField("named_product_share", quotient(r.NamedBusy, r.MeasuredBusy)),
		numberField("slo_attainment_by_count", ratio(r.Good, r.Judged)),
		sum("busy_gpu_hours", r.Busy),
		sum("paid_gpu_hours", r.Paid),
		sum("committed_gpu_hours", r.Committed),
		numberField("gpu_spend_usd", dollars(r.Spend.Value, r.Spend.Known)),
		numberField("qualified_tasks", tasks),
		sum("good_req_minutes", r.GoodMinutes),
		sum("req_minutes", r.ReqMinutes),
		numberField("releases", count(int64(len(r.LeadDays)))),
		numberField("budget_usd", dollars(r.budget, r.budget > 0)),
		numberField("billed_usd", dollars(r.Billed.Value, r.Billed.Known)),
		numberField("unseen_gpu_hours", quantity(r.Unseen, r.Billed.Known || r.BySettings != 0 || r.Unpriced > 0)),
		numberField("estimated_busy_gpu_hours", quantity(r.EstimatedBusy, r.MeasuredBusy > 0)),
		r.busySource(),
		textField("breaches", cell(strings.Join(breached, " "))),
		s.missing(r).field(),
		numberField("estimated_gpu_spend_usd", dollars(r.BySettings, r.Spend.Known)),
		numberField("provider_spend_usd", knownMoney(r.OffFleet.ProviderSpend)),
		numberField("uncosted_tasks", uncosted),
	)
}

func (r *scoreRow) busySource() field {
	source := busySource(r.Busy.Value, r.EstimatedBusy)
	switch {
	case r.Busy.Value > 0 && r.MeasuredBusy == 0:
		source.value = "imported"
	case r.MeasuredBusy < r.Busy.Value*(1-1e-9):
		source.value = "partly imported"
	}
	return source
}

func (s *scores) missing(r *scoreRow) (m missing) {
	m.unless(r.Busy.Known, busyInput)
	m.unless(r.Paid.Value > 0, paidInput)
	m.unless(r.Committed.Known, committedInput)
	m.unless(r.Spend.Known && r.Unpriced == 0, gpuCostInput)
	m.unless(r.QualifiedTasks.Value > 0, tasksInput)
	m.unless(!r.Spend.Known || r.OffFleet.UncostedTasks == 0 || r.OffFleet.UncostedTasks < r.QualifiedTasks.Value, taskCostInput)
	m.unless(r.ReqMinutes.Value > 0 && r.GoodMinutes.Known, minutesInput)
	m.unless(len(r.LeadDays) > 0, releasesInput)
	m.unless(r.budget > 0 || s.req.Confined, budgetInput)
	return m
}

const (
	maxDrivers = 3
	noTeam     = "(no team)"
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
	for _, team := range teams[:min(len(teams), maxDrivers)] {
		if shortfall(team) > 0 {
			names = append(names, cmp.Or(team, noTeam))
		}
	}
	return strings.Join(names, ", ")
}

// breachTable lists the breaches of some rows.
func (s *scores) breachTable(rows ...*scoreRow) *table {
	t := &table{columns: []column{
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
