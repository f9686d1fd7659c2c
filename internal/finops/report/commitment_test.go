package report

import (
	"reflect"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

func TestDemandIsBusyHoursOverTheTarget(t *testing.T) {
	start := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	replica := func(hour int, gpuType string, gpus float64, purchase fleetdata.Purchase, busy, worked int) fleetdata.ReplicaHour {
		return fleetdata.ReplicaHour{
			Start: start.Add(time.Duration(hour) * time.Hour), Models: []string{gpuType}, GPUType: gpuType, GPUs: gpus, Purchase: purchase, Allocated: time.Hour,
			Busy: fleetdata.Gauge{Used: time.Duration(busy) * time.Minute}, Worked: fleetdata.Gauge{Used: time.Duration(worked) * time.Minute},
		}
	}
	all := demands{}
	all.addReplicas([]fleetdata.ReplicaHour{
		replica(0, "H100-SXM", 8, fleetdata.Committed, 15, 15),
		replica(0, "L4", 1, fleetdata.Spot, 0, 15),
		replica(0, "", 0, "", 0, 60),
		replica(0, "H100-SXM", 2, fleetdata.OnDemand, 60, 0),
		replica(1, "H100-SXM", 8, fleetdata.Committed, 0, 0),
	}, sizing{utilisation: 0.5})
	want := []Demand{
		{"H100-SXM", []float64{12, 8}, []float64{10, 8}, false, meter.Some(8.0), meter.Some(2.0)},
		{"L4", []float64{1, 0}, []float64{0, 0}, true, meter.Some(0.0), meter.Some(0.0)},
	}
	if got := all.sorted(); !reflect.DeepEqual(got, want) {
		t.Errorf("from the settings: %+v", got)
	}

	all.addBill([]fleetdata.BillLine{{Start: start, End: start.Add(2 * time.Hour), Kind: fleetdata.Unused, Purchase: fleetdata.Committed, GPUType: "L4", GPUHours: 6}}, Request{})
	want[1].Present = meter.Some(3.0)
	if got := all.sorted(); !reflect.DeepEqual(got, want) {
		t.Errorf("with a bill: %+v", got)
	}
}
