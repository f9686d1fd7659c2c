package telemetry

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/gpu"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/meter"
)

const page = `DCGM_FI_PROF_GR_ENGINE_ACTIVE{gpu="0",modelName="NVIDIA L4"} 0.5
DCGM_FI_PROF_GR_ENGINE_ACTIVE{gpu="1",modelName="NVIDIA L4"} 0.1
DCGM_FI_PROF_DRAM_ACTIVE{gpu="0"} 0.2
`

// rig is a Sampler with an exporter and a ledger in memory. The fake clock starts at midnight.
type rig struct {
	*Sampler
	mu           sync.Mutex
	refuse, hang bool
	scrapes      int
	hours        []fleetdata.ReplicaHour
}

func inRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{}
		r.Sampler = Start(clock.System, r.add, &http.Client{Transport: r}, slog.New(slog.DiscardHandler))
		defer r.Close()
		test(t, r)
	})
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	var refuse, hang bool
	r.locked(func() { r.scrapes, refuse, hang = r.scrapes+1, r.refuse, r.hang })
	if hang {
		<-request.Context().Done()
	}
	if refuse || hang {
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(page))}, nil
}

func (r *rig) add(parts []fleetdata.ReplicaHour) {
	r.locked(func() {
		for _, part := range parts {
			if i := slices.IndexFunc(r.hours, func(h fleetdata.ReplicaHour) bool { return h.Start.Equal(part.Start) && h.Backend == part.Backend }); i >= 0 {
				r.hours[i] = r.hours[i].Plus(part)
			} else {
				r.hours = append(r.hours, part)
			}
		}
	})
}

func (r *rig) stored() (hours []fleetdata.ReplicaHour) {
	synctest.Wait()
	r.locked(func() { hours = slices.Clone(r.hours) })
	return hours
}

func (r *rig) telemetry(backend string) *status.Telemetry {
	models := []status.Model{{Backends: []status.Backend{{Name: backend}}}}
	r.Describe(models)
	return models[0].Backends[0].Telemetry
}

// quarterBusy is a replica that has work for a quarter of any time.
func quarterBusy(name string, settings *config.GPU) Replica {
	last := time.Now()
	return Replica{Name: name, GPU: settings, Read: func() Activity {
		worked := time.Since(last) / 4
		last = time.Now()
		return Activity{Healthy: true, Worked: worked, KVUse: meter.Some(0.1), PrefillPerToken: time.Microsecond, DecodePerToken: time.Millisecond}
	}}
}

func onGPU(index int) *config.GPU {
	return &config.GPU{Count: 1, DCGM: "http://node/metrics", Interval: 5 * time.Second, Devices: gpu.Selector{Indexes: []int{index}}}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestReplicasShareAnExporter(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.Watch([]Replica{quarterBusy("a", onGPU(0)), quarterBusy("b", onGPU(1))})
		time.Sleep(time.Second)
		equal(t, "stored at once", r.stored()[0].Allocated, time.Second)
		time.Sleep(99 * time.Second)
		synctest.Wait()
		equal(t, "status", *r.telemetry("b").Busy, 0.1)
		r.Close()

		a, b := r.hours[0], r.hours[1]
		equal(t, "scrapes", r.scrapes, 61+40/5)
		equal(t, "a's busy time", a.Busy, fleetdata.Gauge{Seen: 100 * time.Second, Used: 50 * time.Second})
		equal(t, "b's busy time", b.Busy.Used, 10*time.Second)
		equal(t, "a's estimate", a.Worked, fleetdata.Gauge{})
		equal(t, "a's bandwidth", a.Bandwidth.Used, 20*time.Second)
		equal(t, "b's bandwidth", b.Bandwidth, fleetdata.Gauge{})
		equal(t, "KV use", a.KVUse.Used, 10*time.Second)
		equal(t, "a decode token", a.DecodePerToken, time.Millisecond)
		equal(t, "the exporter's type", gpu.Type{Name: a.GPUType, PeakGBs: a.PeakGBs}, gpu.Type{Name: "L4", PeakGBs: 300})
	})
}

func TestAGapIsLeftToTheEstimate(t *testing.T) {
	for name, fail := range map[string]func(*rig){"refuses": func(r *rig) { r.refuse = true }, "hangs": func(r *rig) { r.hang = true }} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				r.Watch([]Replica{quarterBusy("a", onGPU(0))})
				time.Sleep(2*time.Minute + time.Millisecond)
				r.locked(func() { fail(r) })
				time.Sleep(10 * time.Minute)
				during := r.telemetry("a")
				equal(t, "source", during.Source, status.FromRequests)
				equal(t, "problem", during.Problem, "its exporter can't be read: connection refused")
				r.locked(func() { r.refuse, r.hang = false, false })
				time.Sleep(time.Minute)
				equal(t, "source afterwards", r.telemetry("a").Source, status.FromDCGM)
				r.Close()

				hour := r.hours[0]
				equal(t, "all time, once", hour.Busy.Seen+hour.Worked.Seen, hour.Allocated)
				equal(t, "the gap", hour.Worked.Seen.Round(15*time.Second), 10*time.Minute)
				equal(t, "work in it", hour.Worked.Used, hour.Worked.Seen/4)
			})
		})
	}
}

func TestReloadsAndHours(t *testing.T) {
	priced := func(usd meter.USD) *config.GPU { return &config.GPU{Count: 2, PerGPUHour: &usd} }
	inRig(t, func(t *testing.T, r *rig) {
		provider := Replica{Name: "provider", Read: func() Activity { return Activity{Hosted: true} }}
		down := Replica{Name: "removed", Read: func() Activity { return Activity{} }}
		time.Sleep(58*time.Minute + 500*time.Millisecond)
		r.Watch([]Replica{quarterBusy("kept", priced(2e9)), down, provider})
		equal(t, "a provider's telemetry", r.telemetry("provider"), nil)
		time.Sleep(3 * time.Minute)
		r.Watch([]Replica{quarterBusy("kept", priced(4e9))})
		time.Sleep(60500 * time.Millisecond)
		r.Close()

		type row struct {
			hour                 int
			backend              string
			allocated, inService float64
		}
		var got []row
		for _, h := range r.hours {
			got = append(got, row{h.Start.Hour(), h.Backend, h.Allocated.Seconds(), h.InService.Seconds()})
		}
		if want := []row{{0, "kept", 119.5, 119.5}, {0, "removed", 119.5, 0}, {1, "kept", 121, 121}, {1, "removed", 60.5, 0}}; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		equal(t, "the first hour's price", *r.hours[0].PerGPUHour, 2e9)
		equal(t, "the second's, in cents", (*r.hours[2].PerGPUHour+5e6)/1e7, 300)
	})
}

func TestAStallIsSplitAndNotSampled(t *testing.T) {
	start := time.Date(2026, 3, 1, 9, 50, 0, 0, time.UTC)
	end := start.Add(90 * time.Minute)
	replica := Replica{GPU: onGPU(0), Read: func() Activity { return Activity{Worked: 9 * time.Minute} }}
	exporters := exportersOf([]Replica{replica}, nil)
	exporters[replica.GPU.DCGM].last.Store(&reading{at: end, devices: gpu.Parse([]byte(page))})

	parts := newWatch(replica, exporters, start).advance(end)
	equal(t, "hours", len(parts), 3)
	for i, length := range []time.Duration{10 * time.Minute, time.Hour, 20 * time.Minute} {
		equal(t, "hour", parts[i].Start, time.Date(2026, 3, 1, 9+i, 0, 0, 0, time.UTC))
		equal(t, "worked", parts[i].Worked, fleetdata.Gauge{Seen: length, Used: length / 10})
	}
}

func TestReplicasThatComeAndGoAddNoReadings(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.Watch([]Replica{quarterBusy("a", onGPU(0))})
		time.Sleep(2*eagerFor + tick/2)
		var before int
		r.locked(func() { before = r.scrapes })
		for range 5 {
			r.Follow([]Replica{quarterBusy("a", onGPU(0)), quarterBusy("b", onGPU(1))})
			time.Sleep(tick)
			r.Follow([]Replica{quarterBusy("a", onGPU(0))})
			time.Sleep(tick)
		}
		r.locked(func() { equal(t, "readings in two intervals", r.scrapes-before, 2) })
		equal(t, "source", r.telemetry("a").Source, status.FromDCGM)
	})
}
