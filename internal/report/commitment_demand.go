package report

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/sheet"
	"github.com/sluice-gateway/sluice/meter"
)

const defaultUtilisation = 0.7

// demands are by GPU type.
type demands map[string]*Demand

func (all demands) of(gpuType string) *Demand {
	if all[gpuType] == nil {
		all[gpuType] = &Demand{GPUType: gpuType}
	}
	return all[gpuType]
}

func (all demands) sorted() (list []Demand) {
	for _, gpuType := range slices.Sorted(maps.Keys(all)) {
		list = append(list, *all[gpuType])
	}
	return list
}

func ledgerDemand(ctx context.Context, reader *ledger.Reader, req Request) ([]Demand, error) {
	hours, err := ledger.ReplicaHours.Between(ctx, reader, req.From, req.To)
	if err != nil {
		return nil, err
	}
	lines, err := ledger.BillLines.Between(ctx, reader, req.From, req.To)
	if err != nil {
		return nil, err
	}
	all := demands{}
	all.addReplicas(hours, cmp.Or(req.TargetUtilisation, defaultUtilisation))
	all.addBill(lines, req)
	if len(all) == 0 {
		all.of("")
	}
	return all.sorted(), nil
}

// addReplicas takes hours in order. The present commitment is that of each type's last.
func (all demands) addReplicas(hours []ledger.ReplicaHour, utilisation float64) {
	latest := map[string]time.Time{}
	for _, h := range hours {
		if h.GPUs == 0 {
			continue
		}
		d := all.of(h.GPUType)
		if !latest[h.GPUType].Equal(h.Start) {
			latest[h.GPUType], d.Hourly = h.Start, append(d.Hourly, 0)
			d.Present, d.OnDemandHours.Known = meter.Some(0.0), true
		}
		d.Hourly[len(d.Hourly)-1] += (h.Busy.Used + h.Worked.Used).Hours() * h.GPUs / utilisation
		switch h.Purchase {
		case ledger.Committed:
			d.Present.Value += h.GPUs
		case ledger.OnDemand:
			d.OnDemandHours.Value += h.Allocated.Hours() * h.GPUs
		}
	}
}

// addBill puts what was bought in place of what the backends' settings say.
// The present commitment is then the mean over the time that bills cover.
func (all demands) addBill(lines []ledger.BillLine, req Request) {
	lines = slices.DeleteFunc(lines, func(line ledger.BillLine) bool { return line.GPUHours == 0 })
	served := slices.Collect(maps.Keys(all))
	committed, onDemand := map[string]float64{}, map[string]float64{}
	var covered time.Duration
	var reached time.Time
	for _, line := range lines {
		start, end := later(line.Start, req.From), line.End
		if !req.To.IsZero() && end.After(req.To) {
			end = req.To
		}
		covered, reached = covered+max(0, end.Sub(later(start, reached))), later(reached, end)

		if line.GPUType == "" && len(served) == 1 {
			line.GPUType = served[0]
		}
		hours := line.GPUHours * float64(end.Sub(start)) / float64(line.End.Sub(line.Start))
		committed[line.GPUType] += ifBought(line, ledger.Committed, hours)
		onDemand[line.GPUType] += ifBought(line, ledger.OnDemand, hours)
	}
	if covered == 0 {
		return
	}
	if _, untyped := committed[""]; untyped { // those hours could be any type's, and must not count twice
		for _, d := range all {
			d.Present, d.OnDemandHours = meter.Opt[float64]{}, meter.Opt[float64]{}
		}
	}
	for gpuType, hours := range committed {
		d := all.of(gpuType)
		d.Present, d.OnDemandHours = meter.Some(hours/covered.Hours()), meter.Some(onDemand[gpuType])
	}
}

func ifBought(line ledger.BillLine, purchase ledger.Purchase, hours float64) float64 {
	if line.Purchase != purchase {
		return 0
	}
	return hours
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// An hour is only a name here, since the order of hours changes nothing.
var demandLayout = &sheet.Layout{
	Name:    "a table of demand",
	Columns: []sheet.Column{{Name: "hour"}, {Name: "gpus", Kind: sheet.Number}, {Name: "gpu_type", Optional: true}},
}

// ReadDemand reads a table of the GPUs that were needed in each hour.
func ReadDemand(file io.Reader, options sheet.Options) ([]Demand, error) {
	type slot struct{ gpuType, hour string }
	all, lines := demands{}, map[slot]int{}
	for row, err := range sheet.Rows(file, options, demandLayout) {
		if err != nil {
			return nil, err
		}
		at := slot{row.Text("gpu_type"), row.Text("hour")}
		if at.hour == "" {
			row.Refuse("hour", "has no value")
		} else if earlier, repeated := lines[at]; repeated {
			row.Refuse("hour", "is in row %d too: give each hour once", earlier)
		}
		d := all.of(at.gpuType)
		lines[at], d.Hourly = row.Line, append(d.Hourly, row.Quantity("gpus"))
		if err := row.Err(); err != nil {
			return nil, err
		}
	}
	if len(all) == 0 {
		return nil, sheet.Errorf("there are no rows below the header")
	}
	return all.sorted(), nil
}
