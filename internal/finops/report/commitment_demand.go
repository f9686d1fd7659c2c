package report

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/gpu"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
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

func ledgerDemand(ctx context.Context, reader *ledger.Reader, req Request, minReplicas map[string]int) ([]Demand, error) {
	hours, err := fleetdata.ReplicaHours.Between(ctx, reader.DB(), req.From, req.To)
	if err != nil {
		return nil, err
	}
	lines, err := fleetdata.BillLines.Between(ctx, reader.DB(), req.From, req.To)
	if err != nil {
		return nil, err
	}
	all := demands{}
	all.addReplicas(hours, sizing{cmp.Or(req.TargetUtilisation, defaultUtilisation), minReplicas})
	all.addBill(lines, req)
	if len(all) == 0 {
		all.of("")
	}
	return all.sorted(), nil
}

// addReplicas adds the demand of the replicas' hours, which must be in order of time.
func (all demands) addReplicas(hours []fleetdata.ReplicaHour, s sizing) {
	for len(hours) > 0 {
		n := 1
		for n < len(hours) && hours[n].Start.Equal(hours[0].Start) {
			n++
		}
		all.addHour(hours[:n], s)
		hours = hours[n:]
	}
}

// addHour adds one hour to every type of GPU seen so far. A type that did not run in it had a demand of zero. The
// present commitment is that of the last hour in which a type ran.
func (all demands) addHour(replicas []fleetdata.ReplicaHour, s sizing) {
	var watched time.Duration
	for _, h := range replicas {
		watched = max(watched, h.Allocated)
	}
	ran, committed := map[string]float64{}, map[string]float64{}
	for _, h := range replicas {
		if h.GPUs == 0 || watched == 0 {
			continue
		}
		d, gpus := all.of(h.GPUType), h.GPUs*float64(h.Allocated)/float64(watched)
		switch h.Purchase {
		case fleetdata.Committed:
			committed[h.GPUType] += h.GPUs
		case fleetdata.OnDemand:
			d.OnDemandHours.Value += h.Allocated.Hours() * h.GPUs
		case fleetdata.Spot:
			d.HadSpot, gpus = true, 0
		}
		ran[h.GPUType] += gpus
		d.Present, d.OnDemandHours.Known = meter.Some(committed[h.GPUType]), true
	}
	needed := s.needed(replicas)
	for gpuType, d := range all {
		d.Hourly, d.Ran = append(d.Hourly, needed[gpuType]), append(d.Ran, ran[gpuType])
	}
}

// addBill replaces what the backends' settings say was bought by what the bills say. The present commitment is
// then the mean over the time that the bills cover.
func (all demands) addBill(lines []fleetdata.BillLine, req Request) {
	lines = slices.DeleteFunc(lines, func(line fleetdata.BillLine) bool { return line.GPUHours == 0 })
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

		line.GPUType = typeServed(line.GPUType, served)
		hours := line.GPUHours * float64(end.Sub(start)) / float64(line.End.Sub(line.Start))
		committed[line.GPUType] += ifBought(line, fleetdata.Committed, hours)
		onDemand[line.GPUType] += ifBought(line, fleetdata.OnDemand, hours)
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

// typeServed returns the fleet's name for a bill's type of GPU, if only one can be meant.
func typeServed(billed string, served []string) string {
	alike := slices.DeleteFunc(slices.Clone(served), func(name string) bool {
		return billed != "" && (gpu.Family(billed) == "" || gpu.Family(name) != gpu.Family(billed))
	})
	if len(alike) == 1 {
		return alike[0]
	}
	return billed
}

func ifBought(line fleetdata.BillLine, purchase fleetdata.Purchase, hours float64) float64 {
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

// demandLayout reads the hour as plain text, since the order of the hours does not matter.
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
