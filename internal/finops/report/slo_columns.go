package report

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/meter"
)

// sloLayout says which columns the report on objectives has.
type sloLayout struct {
	by      grouping
	windows bool // whether to show the error budget and burn rates, which make no sense for a row of one period
}

var burnWindows = []slo.Window{slo.FiveMinutes, slo.HalfHour, slo.Hour, slo.SixHours, slo.ThreeDays}

// tableOf makes a table from the lines that each row gives, after the grouping's columns. It takes the names of
// the other columns from blank, which is a sample line.
func (l sloLayout) tableOf(rows []sloRow, blank []field, lines func(*sloRow) [][]field) *table {
	t := new(table)
	for _, name := range l.by.names() {
		t.columns = append(t.columns, column{name, texts})
	}
	for _, f := range blank {
		t.columns = append(t.columns, f.column)
	}
	slices.SortFunc(rows, func(a, b sloRow) int { return l.by.compare(a.group, b.group) })
	for i := range rows {
		for _, line := range lines(&rows[i]) {
			cells := l.by.cells(rows[i].group)
			for _, f := range line {
				cells = append(cells, f.value)
			}
			t.rows = append(t.rows, cells)
		}
	}
	return t
}

// table has every column in one wide row, for programs. Its total has only
// the two counts that make sense across classes.
func (l sloLayout) table(rows []sloRow) *table {
	t := l.tableOf(rows, l.fields(new(sloRow)), func(r *sloRow) [][]field { return [][]field{l.fields(r)} })
	var all slo.Counts
	for i := range rows {
		all.Add(rows[i].Counts)
	}
	t.total = make([]cell, len(t.columns))
	copy(t.total[len(l.by):], []cell{count(all.Requests), count(all.Answers)})
	return t
}

func (l sloLayout) fields(r *sloRow) []field {
	breach := slices.ContainsFunc(r.verdicts(), verdict.isBreach)
	fields := []field{
		numberField("requests", count(r.Requests)),
		numberField("answers", count(r.Answers)),
		numberField("degraded_share", ratio(r.Degraded, r.Answers)),
		{column{"breach", booleans}, cell(strconv.FormatBool(breach))},
	}
	for _, o := range slo.Objectives {
		name, score, target := string(o), r.Of(o), r.targets.Of(o)
		fields = append(fields,
			numberField(name, ratio(score.Calls-score.Missed, score.Calls)),
			numberField(name+"_target", decimal(r.target(o), 9)),
			numberField(name+"_calls", count(score.Calls)),
			numberField(name+"_missed", count(score.Missed)),
			textField(name+"_status", cell(r.verdict(o))))
		if !l.windows {
			continue
		}
		fields = append(fields, numberField(name+"_budget_left", decimal(r.budgetLeft(o), 6)))
		for _, w := range burnWindows {
			fields = append(fields, numberField(fmt.Sprint(name, "_burn_", w), decimal(r.history[w].Of(o).Burn(target), 3)))
		}
	}
	fields = append(fields, r.valueFields()...)
	for _, timing := range rollup.Timings {
		for i, p := range percentiles {
			fields = append(fields, numberField(fmt.Sprintf("%s_p%d_ms", timing, p), roughMillis(r.times[timing][i])))
		}
	}
	return fields
}

func (r *sloRow) target(o slo.Objective) meter.Opt[float64] {
	return meter.Opt[float64]{Value: r.targets.Of(o), Known: r.targets.Of(o) > 0}
}

// budgetLeft returns the share of the error budget that is left. It is negative once the budget is overspent.
func (r *sloRow) budgetLeft(o slo.Objective) meter.Opt[float64] {
	left := r.history[slo.BudgetWindow].Of(o).Burn(r.targets.Of(o))
	left.Value = 1 - left.Value
	return left
}

// roughMillis writes a percentile in milliseconds, with no more decimals than its sketch is accurate to.
func roughMillis(t meter.Opt[time.Duration]) cell {
	ms, places := float64(t.Value)/float64(time.Millisecond), 0
	if ms < 10 {
		places = 2
	} else if ms < 100 {
		places = 1
	}
	return decimal(meter.Opt[float64]{Value: ms, Known: t.Known}, places)
}
