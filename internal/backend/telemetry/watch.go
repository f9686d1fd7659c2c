package telemetry

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/gpu"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/meter"
)

// recentMemory is how long work counts towards the share that status shows.
const recentMemory = 30 * time.Second

var errNoExporter = errors.New("it has no exporter")

// Replica is one engine under one configuration.
type Replica struct {
	Name   string
	Models []string    // sorted
	GPU    *config.GPU // nil if it has no gpu settings
	// Read returns its activity since the last call. It works even once the replica has been removed.
	Read func() Activity
}

// Activity is what the gateway has seen of a replica over a stretch of time.
type Activity struct {
	// These three are read at the end of the time.
	Hosted, Healthy bool
	KVUse           meter.Opt[float64]

	Worked                          time.Duration // the time for which some request was in flight
	PrefillPerToken, DecodePerToken time.Duration // zero if not known
}

// watch accounts for one replica's time.
type watch struct {
	Replica
	devices locator

	until  time.Time // its time has been counted up to here
	hosted bool
	found  gpu.Type // the type of its devices, according to its exporter
	// recentWork and recentTime are in seconds, and decay over recentMemory.
	recentWork, recentTime float64
}

func newWatch(r Replica, exporters map[string]*exporter, now time.Time) *watch {
	return &watch{Replica: r, devices: newLocator(r.GPU, exporters), until: now, hosted: r.Read().Hosted}
}

// advance counts the time up to now, and returns it as a part of each hour that it touches.
func (w *watch) advance(now time.Time) []fleetdata.ReplicaHour {
	from, length := w.until, now.Sub(w.until)
	if length <= 0 {
		return nil
	}
	activity := w.Read()
	w.until, w.hosted = now, activity.Hosted
	if w.hosted {
		return nil
	}
	fade := math.Exp(-length.Seconds() / recentMemory.Seconds())
	w.recentWork = fade*w.recentWork + min(activity.Worked, length).Seconds()
	w.recentTime = fade*w.recentTime + length.Seconds()

	seen := period{Activity: activity, length: length}
	if sample, err := w.sample(from, now); err == nil {
		seen.sample = &sample
		if known, ok := gpu.Lookup(sample.Model); ok {
			w.found = known
		} else {
			w.found = gpu.Type{Name: sample.Model}
		}
	}
	return seen.split(w.blankHour(), now)
}

func (w *watch) sample(from, to time.Time) (gpu.Sample, error) {
	exporter, err := w.devices.exporter(to)
	if err != nil {
		return gpu.Sample{}, err
	}
	devices, err := exporter.devices(from, to)
	if err != nil {
		return gpu.Sample{}, err
	}
	return w.GPU.Devices.Sample(devices, w.GPU.Count)
}

// blankHour returns an hour with the replica's settings and none of its time.
func (w *watch) blankHour() fleetdata.ReplicaHour {
	hour := fleetdata.ReplicaHour{Backend: w.Name, Models: w.Models}
	if g := w.GPU; g != nil {
		hour.GPUType, hour.PeakGBs = cmp.Or(g.Type.Name, w.found.Name), cmp.Or(g.Type.PeakGBs, w.found.PeakGBs)
		hour.GPUs, hour.Purchase, hour.PerGPUHour = g.Count, fleetdata.Purchase(g.Purchase), g.PerGPUHour
		hour.PriceIsEstimate = g.PerGPUHour != nil
	}
	return hour
}

func (w *watch) describe(now time.Time) *status.Telemetry {
	if w.hosted {
		return nil
	}
	settings := w.blankHour()
	described := &status.Telemetry{Source: status.FromRequests, GPUType: settings.GPUType, GPUs: settings.GPUs}
	sample, err := w.sample(now, now)
	if err == nil {
		described.Source, described.Field, described.Problem = status.FromDCGM, sample.Field, sample.Doubt
		described.Busy = &sample.Busy
		if sample.Bandwidth.Known {
			described.Bandwidth = &sample.Bandwidth.Value
		}
		return described
	}
	if !errors.Is(err, errNoExporter) {
		described.Problem = err.Error()
	}
	if w.recentTime > 0 {
		described.Busy = new(w.recentWork / w.recentTime)
	}
	return described
}
