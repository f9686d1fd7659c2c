package report

import (
	"context"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/fleet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// scorecard reports the six numbers, their sums and their breaches.
func scorecard(ctx context.Context, reader *ledger.Reader, req Request) (*Table, error) {
	card, err := readScores(ctx, reader, req, "team")
	if err != nil {
		return nil, err
	}
	return card.table(), nil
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
	all := gather[scoreRow](by)
	for i := range card.Parts {
		part := &card.Parts[i]
		all.at(part.Start, &part.Labels).add(part)
		s.total.add(part)
	}
	for _, key := range all.sorted() {
		row := all.rows[key]
		row.cells, row.budget = by.cells(key), card.Budget(key.Start)
		if row.hasSums() { // imported weeks may have taken the place of them all
			s.rows = append(s.rows, row)
		}
	}
	return s, nil
}

func (r *scoreRow) add(part *fleet.ScorePart) {
	team := part.Labels[ledger.Team]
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

func (s *scores) table() *Table {
	t := tableOfFields(s.by, s.fields(s.total))
	for _, row := range s.rows {
		t.addFields(row.cells, s.fields(row))
	}
	t.annexes = []annex{{"breaches", s.breachTable(append([]*scoreRow{s.total}, s.rows...)...)}, s.missing(s.total).annex(), s.replacedSpend()}
	t.showAs("The fleet's scorecard"+s.req.scope()+".",
		annex{"numbers", t.narrowed(s.by, numberNames()...)},
		annex{"hours", t.narrowed(s.by, "busy_gpu_hours", "busy_source", "named_product_share", "paid_gpu_hours", "committed_gpu_hours", "unseen_gpu_hours")},
		annex{"money", t.narrowed(s.by, "gpu_spend_usd", "billed_usd", "provider_spend_usd", "budget_usd", "qualified_tasks", "uncosted_tasks")},
		annex{"service", t.narrowed(s.by, "good_req_minutes", "req_minutes", "slo_attainment_by_count", "releases")},
	)
	return t
}

// replacedSpend says why the spend differs from the bill's, where imported weeks stand in for some of it.
func (s *scores) replacedSpend() annex {
	t := &Table{columns: []column{{"measured_usd", numbers}, {"imported_usd", numbers}}}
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
