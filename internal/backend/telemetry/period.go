package telemetry

import (
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/gpu"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
)

// period is all that is known of a replica between two ticks.
type period struct {
	Activity
	length time.Duration
	sample *gpu.Sample // nil if the GPUs were not sampled
}

// split shares the period among the hours that it touches. It counts back
// from the end, so that a step of the wall clock neither makes time nor loses any.
func (s period) split(blank fleetdata.ReplicaHour, end time.Time) []fleetdata.ReplicaHour {
	var parts []fleetdata.ReplicaHour
	end = end.UTC()
	for at := end.Add(-s.length); at.Before(end); at = blank.Start.Add(time.Hour) {
		blank.Start = at.Truncate(time.Hour)
		from, to := at.Sub(blank.Start), min(end.Sub(blank.Start), time.Hour)
		blank.Covered = fleetdata.Coverage{{from, to}}
		parts = append(parts, s.fill(blank, to-from))
	}
	return parts
}

// fill returns an hour that holds the given length of the period.
func (s period) fill(hour fleetdata.ReplicaHour, length time.Duration) fleetdata.ReplicaHour {
	gauge := func(share float64) fleetdata.Gauge {
		return fleetdata.Gauge{Seen: length, Used: time.Duration(math.Round(float64(length) * min(max(share, 0), 1)))}
	}
	worked := gauge(float64(s.Worked) / float64(s.length))

	hour.Allocated = length
	if s.Healthy {
		hour.InService = length
	}
	if s.sample == nil {
		hour.Worked = worked
	} else {
		hour.Busy = gauge(s.sample.Busy)
		if s.sample.Bandwidth.Known {
			hour.Bandwidth = gauge(s.sample.Bandwidth.Value)
		}
	}
	if s.KVUse.Known && s.KVUse.Value >= 0 && s.KVUse.Value < 2 { // a little over 1 is rounding, and the rest is noise
		hour.KVUse = gauge(s.KVUse.Value)
	}
	if s.DecodePerToken > 0 {
		hour.PrefillPerToken, hour.DecodePerToken, hour.Timed = s.PrefillPerToken, s.DecodePerToken, worked.Used
	}
	return hour
}
