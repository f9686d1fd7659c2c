package console

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	reports "github.com/sluice-gateway/sluice/internal/finops/report"
)

// overTime plots a column of rows that are grouped by a step of time, with a series for each value of another column, if one is named.
func (v *visit) overTime(rows []row, step, column, seriesBy string) plot {
	p := plot{title: termOf(column).Title, unit: termOf(column).unit}
	starts := v.stepsOf(rows, step)
	places := map[int64]int{}
	for i, start := range starts {
		layout := "2 Jan"
		if step == "hour" {
			layout = "Mon 15:04"
		}
		p.labels, places[start.Unix()] = append(p.labels, start.Format(layout)), i
	}
	names := largestFirst(rows, seriesBy, column)
	for i, name := range names[:min(len(names), mostSeries)] {
		if i == mostSeries-1 && len(names) > mostSeries {
			name = "Others"
		} else if seriesBy == "" {
			name = p.title
		}
		p.series = append(p.series, series{cmp.Or(name, "(none)"), make([]value, len(starts))})
	}
	for _, r := range rows {
		if at, ok := places[v.startOf(r, step).Unix()]; ok && r[column] != "" {
			sum := &p.series[min(slices.Index(names, r.text(seriesBy)), mostSeries-1)].values[at]
			*sum = numeric(sum.number() + r[column].number())
		}
	}
	return p
}

func (v *visit) startOf(r row, step string) time.Time {
	start, _ := reports.ParseTime(r.text(step), v.cfg.Timezone) // the API wrote it
	return start.In(v.cfg.Timezone)
}

// stepsOf returns the start of each step from the first that has a row to the end of the period.
func (v *visit) stepsOf(rows []row, step string) (starts []time.Time) {
	const most = 600
	next := map[string]bounds{"hour": calendar.Hour, "day": calendar.Day, "week": calendar.Week}[step]
	end := v.end()
	if end.After(v.now) {
		end = v.now
	}
	start := end
	for _, r := range rows {
		if at := v.startOf(r, step); at.Before(start) {
			start = at
		}
	}
	for ; start.Before(end) && len(starts) < most; _, start = next(start) {
		starts = append(starts, start)
	}
	return starts
}

func largestFirst(rows []row, by, column string) []string {
	sums := map[string]float64{}
	for _, r := range rows {
		sums[r.text(by)] += r[column].number()
	}
	return slices.SortedFunc(maps.Keys(sums), func(a, b string) int { return cmp.Or(cmp.Compare(sums[b], sums[a]), cmp.Compare(a, b)) })
}

// stacked is a panel of a sum over time, in bars that are split by another column.
func (v *visit) stacked(id, title string, rows []row, column, by, empty string) *panel {
	plotted := v.overTime(rows, v.step(), column, by)
	plotted.bars = true
	p := &panel{ID: id, Title: title, Chart: plotted.draw(), Empty: empty, rows: rows, columns: []string{v.step(), by, column}}
	if p.Chart != nil {
		p.CSV, p.Terms = v.csvLink(id), []term{termOf(column)}
	}
	return p
}

// figure shows a column of a total, over its trend in rows that are grouped by a step of time.
func (v *visit) figure(column string, total row, rows []row, step string) figure {
	trend := v.overTime(rows, step, column, "")
	trend.zoomed = true
	f := figure{ID: column, Label: termOf(column).Title, Value: total.shown(column), Definition: termOf(column).Definition}
	if len(trend.labels) > 1 {
		f.Trend = trend.draw()
	}
	return f
}
