package imports

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

// amounts are the parts of a bill's line that add up.
type amounts struct {
	GPUHours          float64
	Effective, Billed meter.USD
}

func amountsOf(line fleetdata.BillLine) amounts {
	return amounts{line.GPUHours, line.Effective, line.Billed}
}

// plus rounds hours, so that equal sums are equal in whatever order they were added.
func (a amounts) plus(b amounts) amounts {
	return amounts{math.Round((a.GPUHours+b.GPUHours)*1e9) / 1e9, a.Effective + b.Effective, a.Billed + b.Billed}
}

// joinRuns merges each run of equal, consecutive lines into one. That line's Step keeps their length, so the run
// can be expanded again.
func joinRuns(lines map[fleetdata.BillLine]amounts) []fleetdata.BillLine {
	type run struct {
		purpose fleetdata.BillLine
		each    amounts
		step    time.Duration
		end     time.Time
	}
	var joined []fleetdata.BillLine
	open := map[run]int{}
	for _, line := range slices.SortedFunc(maps.Keys(lines), func(a, b fleetdata.BillLine) int { return a.Start.Compare(b.Start) }) {
		r := run{line, lines[line], line.End.Sub(line.Start), line.Start}
		r.purpose.Start, r.purpose.End = time.Time{}, time.Time{}
		i, continues := open[r]
		delete(open, r)
		if !continues {
			i, joined = len(joined), append(joined, line)
		} else {
			joined[i].Step = r.step
		}
		sum := amountsOf(joined[i]).plus(r.each)
		joined[i].End, joined[i].GPUHours, joined[i].Effective, joined[i].Billed = line.End, sum.GPUHours, sum.Effective, sum.Billed
		r.end = line.End
		open[r] = i
	}
	return joined
}
