package console

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
)

// overTime plots a column of rows that are grouped by a step of time, with a series for each value of another column, if one is named.
func (f *filter) overTime(rows []row, step, column, seriesBy string) plot {
	p := plot{title: termOf(column).Title, unit: termOf(column).unit}
	starts := f.stepsOf(rows, step)
	places := map[int64]int{}
	for i, start := range starts {
		layout := "2 Jan"
		if step == "hour" {
			layout = "Mon 15:04"
		}
		p.labels, places[start.Unix()] = append(p.labels, start.Format(layout)), i
	}
	names := largestFirst(rows, seriesBy, column)
	for i, name := range names[:min(len(names), maxSeries)] {
		if i == maxSeries-1 && len(names) > maxSeries {
			name = "Others"
		} else if seriesBy == "" {
			name = p.title
		}
		p.series = append(p.series, series{cmp.Or(name, "(none)"), make([]value, len(starts))})
	}
	for _, r := range rows {
		if at, ok := places[f.times.startOf(r, step).Unix()]; ok && r[column] != "" {
			sum := &p.series[min(slices.Index(names, r.text(seriesBy)), maxSeries-1)].values[at]
			*sum = numeric(sum.number() + r[column].number())
		}
	}
	return p
}

// stepsOf returns the start of each step from the first that has a row to the end of the period.
func (f *filter) stepsOf(rows []row, step string) (starts []time.Time) {
	const most = 600
	next := map[string]bounds{"hour": calendar.Hour, "day": calendar.Day, "week": calendar.Week}[step]
	end := f.end()
	if end.After(f.times.now) {
		end = f.times.now
	}
	start := end
	for _, r := range rows {
		if at := f.times.startOf(r, step); at.Before(start) {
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

// stackedChart returns a panel with a column's sum over time, in bars that are split by another column.
func stackedChart(f filter, l links, id, title string, rows []row, column, by, empty string) *panel {
	plotted := f.overTime(rows, f.step(), column, by)
	plotted.bars = true
	p := &panel{ID: id, Title: title, Chart: plotted.draw(), Empty: empty, rows: rows, columns: []string{f.step(), by, column}}
	if p.Chart != nil {
		p.CSV, p.Terms = l.csv(id), []term{termOf(column)}
	}
	return p
}

// plainFigure shows one column of a row as a figure.
func plainFigure(column string, r row) figure {
	return figure{ID: column, Label: termOf(column).Title, Value: r.shown(column), Definition: termOf(column).Definition}
}

// figure shows a column of a total, with a small chart of its trend. The rows must be grouped by step.
func (f *filter) figure(column string, total row, rows []row, step string) figure {
	trend := f.overTime(rows, step, column, "")
	trend.zoomed = true
	result := plainFigure(column, total)
	if len(trend.labels) > 1 {
		result.Trend = trend.draw()
	}
	return result
}
