package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// box is the width and height in which a chart is drawn. The page stretches it to fit. Its labels are HTML, and so
// are not stretched with it.
const box = 100

// maxSeries is the number of colours. Any further series are added together.
const maxSeries = 6

type chart struct {
	Summary string   // for screen readers
	YTicks  []string // from the top down
	XTicks  []string
	Series  []drawnSeries
	Marks   []drawnMark
	Columns []hoverColumn
}

type drawnSeries struct {
	Name             string
	Line, Area, Bars string // paths
}

// drawnMark is a horizontal line across a chart, such as a threshold.
type drawnMark struct {
	Name string
	Y    float64
}

type hoverColumn struct {
	X, Width float64
	Title    string
}

// plot is what a chart is made from.
type plot struct {
	title  string
	labels []string // along the bottom
	series []series
	unit   unit
	bars   bool // stacked, in place of lines
	// zoomed lets the scale start above zero, for a line that is only there to show a trend.
	zoomed bool
	marks  []mark
}

type series struct {
	name   string
	values []value
}

type mark struct {
	name  string
	value float64
}

// draw works out the chart's paths and labels. It returns nil if no value is known.
func (p plot) draw() *chart {
	low, high, known := p.extent()
	if !known {
		return nil
	}
	y := func(n float64) float64 { return round(box - box*(n-low)/(high-low)) }
	c := &chart{Summary: fmt.Sprintf("%s, from %s to %s", p.title, p.labels[0], p.labels[len(p.labels)-1])}
	for _, n := range []float64{high, (low + high) / 2, low} {
		c.YTicks = append(c.YTicks, strings.TrimSuffix(p.unit.formatNumber(n), ".00"))
	}
	c.XTicks = slices.Compact([]string{p.labels[0], p.labels[(len(p.labels)-1)/2], p.labels[len(p.labels)-1]})
	for _, l := range p.marks {
		c.Marks = append(c.Marks, drawnMark{l.name, y(l.value)})
	}
	width, floors := box/float64(len(p.labels)), make([]float64, len(p.labels))
	for _, s := range p.series {
		drawn := drawnSeries{Name: s.name}
		if p.bars {
			drawn.Bars = barsOf(s.values, floors, width, y)
		} else {
			drawn.Line, drawn.Area = lineOf(s.values, y)
		}
		c.Series = append(c.Series, drawn)
	}
	for i, title := range p.labels {
		for _, s := range p.series {
			title += "\n" + s.name + ": " + p.unit.format(s.values[i])
		}
		c.Columns = append(c.Columns, hoverColumn{round(float64(i) * width), round(width), title})
	}
	return c
}

func (p plot) extent() (low, high float64, known bool) {
	low, high = math.Inf(1), math.Inf(-1)
	for i := range p.labels {
		stacked := 0.0
		for _, s := range p.series {
			if s.values[i] == "" {
				continue
			}
			n := s.values[i].number()
			stacked += max(n, 0)
			if p.bars {
				n = stacked
			}
			low, high, known = min(low, n), max(high, n), true
		}
	}
	for _, l := range p.marks {
		low, high = min(low, l.value), max(high, l.value)
	}
	switch {
	case p.zoomed:
		// Keep a minimum range, or small changes in a steady number would look dramatic.
		margin := max(high-low, math.Abs(high)/10, 1e-12) / 8
		return min(low, high-8*margin) - margin, high + margin, known
	case p.unit == percent && high <= 1:
		return 0, 1, known
	}
	return min(low, 0), roundUp(high), known
}

// roundUp returns a round number for the top of a scale, such that half of it is round too.
func roundUp(n float64) float64 {
	if n <= 0 {
		return 1
	}
	size := math.Pow10(int(math.Floor(math.Log10(n))))
	steps := []float64{1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10}
	return size * steps[slices.IndexFunc(steps, func(step float64) bool { return size*step >= n || step == 10 })]
}

func round(n float64) float64 { return math.Round(100*n) / 100 }

func barsOf(values []value, floors []float64, width float64, y func(float64) float64) string {
	const gap = 0.14
	var path strings.Builder
	for i, v := range values {
		if n := v.number(); n > 0 {
			fmt.Fprintf(&path, "M%g %gV%gh%gV%gz", round((float64(i)+gap)*width), y(floors[i]), y(floors[i]+n), round((1-2*gap)*width), y(floors[i]))
			floors[i] += n
		}
	}
	return path.String()
}

// lineOf returns the SVG paths of a line and of the area below it. An unknown value leaves a gap, and a value
// between two gaps is a dot.
func lineOf(values []value, y func(float64) float64) (line, area string) {
	x := func(i int) float64 {
		if len(values) == 1 {
			return box / 2
		}
		return round(box * float64(i) / float64(len(values)-1))
	}
	for start := 0; start < len(values); start++ {
		end, run := start, ""
		for ; end < len(values) && values[end] != ""; end++ {
			run += fmt.Sprintf("L%g %g", x(end), y(values[end].number()))
		}
		if run != "" {
			line += "M" + run[1:] + "h0"
			area += fmt.Sprintf("M%g %d%sV%dz", x(start), box, run, box)
		}
		start = end
	}
	return line, area
}
