package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
)

// The plot's edges, within the view box of the template's charts.
const plotLeft, plotRight, plotTop, plotBottom = 52, 232, 8, 82

// chart is a number's line over the periods of a trend.
type chart struct {
	Path        string
	Points      []point
	Threshold   float64 // the height of the threshold's line; 0 for none
	Low, High   string  // the values at the plot's edges
	First, Last string  // periods
}

type point struct {
	X, Y     float64
	Title    string
	Breached bool
}

// chart plots a number over time. It returns nil if no period has the number, and leaves a gap for a period that
// lacks it.
func (s *scores) chart(n finance.Number) *chart {
	limit, limited := s.limits[n]
	low, high := math.Inf(1), math.Inf(-1)
	for _, row := range s.rows {
		if value := row.Value(n, row.budget); value.Known {
			low, high = min(low, value.Value), max(high, value.Value)
		}
	}
	if low > high {
		return nil
	}
	if limited {
		low, high = min(low, limit.Threshold), max(high, limit.Threshold)
	}
	low = min(low, high-math.Abs(high)/10) // a minimum range, so that small changes do not look dramatic
	height := func(value float64) float64 {
		return math.Round(plotBottom - (plotBottom-plotTop)*(value-low)/max(high-low, 1e-9))
	}
	c := &chart{Low: readableFloat(n, low), High: readableFloat(n, high), First: s.rows[0].name(), Last: s.rows[len(s.rows)-1].name()}
	if limited {
		c.Threshold = height(limit.Threshold)
	}
	var path strings.Builder
	command := 'M'
	for i, row := range s.rows {
		value := row.Value(n, row.budget)
		if !value.Known {
			command = 'M'
			continue
		}
		p := point{
			X: math.Round(plotLeft + (plotRight-plotLeft)*(float64(i)+0.5)/float64(len(s.rows))), Y: height(value.Value),
			Title: row.name() + ": " + readable(string(n), row.number(n)), Breached: limited && n.Breaches(value.Value, limit),
		}
		fmt.Fprintf(&path, "%c%g %g", command, p.X, p.Y)
		c.Points, command = append(c.Points, p), 'L'
	}
	c.Path = path.String()
	return c
}
