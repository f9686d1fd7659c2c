package report

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

func commitment(ctx context.Context, reader *ledger.Reader, req Request) (*Report, error) {
	if len(req.By) > 0 {
		return nil, requestErrorf("the commitment report has a row for each type of GPU, and takes no --by")
	}
	if req.filtered() {
		return nil, requestErrorf("GPUs are committed for the whole fleet, so the commitment report takes no team or model")
	}
	plan, err := req.plan(ctx, reader)
	if err != nil {
		return nil, err
	}
	req.DefaultTo(plan)
	advice, err := commitmentAdvice(ctx, reader, req, plan)
	if err != nil {
		return nil, err
	}
	return req.Commitment.Report(advice), nil
}

// commitmentAdvice advises on each type of GPU in the ledger.
func commitmentAdvice(ctx context.Context, reader *ledger.Reader, req Request, plan finance.Plan) ([]Advice, error) {
	if err := req.Commitment.Check(); err != nil {
		return nil, err
	}
	demand, err := ledgerDemand(ctx, reader, req, plan.MinReplicas)
	if err != nil {
		return nil, err
	}
	return req.Commitment.AdviseAll(demand)
}

type adviceColumn struct {
	column
	value func(Advice) cell
}

var (
	capacityColumns = []adviceColumn{
		{column{"hours", numbers}, func(a Advice) cell { return count(int64(a.Hours)) }},
		{column{"commit_gpus", numbers}, func(a Advice) cell { return decimal(a.CommitGPUs, 6) }},
		{column{"present_gpus", numbers}, func(a Advice) cell { return decimal(a.PresentGPUs, 6) }},
		{column{"change_gpus", numbers}, func(a Advice) cell { return decimal(a.ChangeGPUs, 6) }},
	}
	adviceCostColumns = []adviceColumn{
		{column{"commit_cost_usd", numbers}, func(a Advice) cell { return knownMoney(a.Cost) }},
		{column{"present_cost_usd", numbers}, func(a Advice) cell { return knownMoney(a.PresentCost) }},
		{column{"saving_usd", numbers}, func(a Advice) cell { return knownMoney(a.Saving) }},
		{column{"on_demand_gpu_hours", numbers}, func(a Advice) cell { return decimal(a.OnDemandHours, 6) }},
		{column{"premium_usd", numbers}, func(a Advice) cell { return knownMoney(a.Premium) }},
	}
	asRunColumns   = []adviceColumn{{column{"saving_as_run_usd", numbers}, func(a Advice) cell { return knownMoney(a.SavingAsRun) }}}
	warningColumns = []adviceColumn{{column{"warning", texts}, func(a Advice) cell { return label(strings.Join(a.Warnings, " ")) }}}
)

// Report lays out advice that was given on these terms.
func (c Commitment) Report(advice []Advice) *Report {
	r := &Report{main: adviceTable(advice, capacityColumns, adviceCostColumns, warningColumns, asRunColumns)}
	r.title = fmt.Sprintf("At $%s committed and $%s on demand, a GPU pays off when it is needed in %.1f%% of hours or more.",
		c.CommittedRate, c.OnDemandRate, 100*float64(c.CommittedRate)/float64(c.OnDemandRate))
	for _, warning := range totalAdvice(advice).Warnings {
		r.title += "\nWarning: " + warning
	}
	r.views = []annex{{"GPUs", adviceTable(advice, capacityColumns)}, {"cost over those hours", adviceTable(advice, adviceCostColumns, asRunColumns)}}
	r.annexes = []annex{demandCurves(advice)}
	return r
}

// demandCurves gives, for each type, the GPUs that were needed in at least some share of the hours.
func demandCurves(advice []Advice) annex {
	const steps = 50
	t := &table{columns: []column{{"gpu_type", texts}, {"share_of_hours", numbers}, {"gpus", numbers}}}
	for _, a := range advice {
		for step := int64(0); step <= steps && len(a.demand) > 0; step++ {
			gpus := quantile(a.demand, 1-float64(step)/steps)
			t.rows = append(t.rows, []cell{label(a.GPUType), ratio(step, steps), decimal(meter.Some(gpus), 6)})
		}
	}
	return annex{"demand", t}
}

func adviceTable(advice []Advice, groups ...[]adviceColumn) *table {
	columns := []adviceColumn{{column{"gpu_type", texts}, func(a Advice) cell { return label(a.GPUType) }}}
	for _, group := range groups {
		columns = append(columns, group...)
	}
	t, total := &table{rows: make([][]cell, len(advice))}, totalAdvice(advice)
	for _, c := range columns {
		t.columns, t.total = append(t.columns, c.column), append(t.total, c.value(total))
		for i, a := range advice {
			t.rows[i] = append(t.rows[i], c.value(a))
		}
	}
	return t
}
