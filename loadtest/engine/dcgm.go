package engine

import (
	"fmt"
	"math"
	"net/http"
	"sync"
	"time"
)

const (
	// shortestWindow keeps two readers in quick succession from seeing a sliver of a step.
	shortestWindow = 250 * time.Millisecond
	// memoryEfficiency is the share of a memory-bound moment for which the memory is really moving data.
	memoryEfficiency = 0.8
)

// deviceTime is how long the GPUs have spent on steps, and on the part of them that waits for memory.
type deviceTime struct{ busy, memory time.Duration }

// deviceClock totals the steps. The scheduler's lock guards it.
type deviceClock struct {
	earlier, step deviceTime // the total before the latest step, and the whole of that step
	stepStart     time.Time
}

func (c *deviceClock) startStep(at time.Time, step deviceTime) {
	c.earlier, c.step, c.stepStart = c.read(at), step, at
}

// read counts as much of the latest step as has passed.
func (c *deviceClock) read(now time.Time) deviceTime {
	passed := min(max(now.Sub(c.stepStart), 0), c.step.busy)
	memory := float64(c.step.memory) * float64(passed) / float64(max(c.step.busy, 1))
	return deviceTime{c.earlier.busy + passed, c.earlier.memory + time.Duration(memory)}
}

func (s *scheduler) deviceTime(now time.Time) deviceTime {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.device.read(now)
}

// deviceWindow turns the totals into means since the reading before.
type deviceWindow struct {
	mu           sync.Mutex
	at           time.Time
	total        deviceTime
	busy, memory float64
}

func (w *deviceWindow) shares(s *scheduler) (busy, memory float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if length := now.Sub(w.at); length >= shortestWindow {
		total := s.deviceTime(now)
		w.busy = min(1, float64(total.busy-w.total.busy)/float64(length))
		w.memory = min(1, float64(total.memory-w.total.memory)/float64(length)) * memoryEfficiency
		w.at, w.total = now, total
	}
	return w.busy, w.memory
}

// dcgmMetrics speaks as dcgm-exporter. The GPUs work in step, as under tensor parallelism.
func (m *monitor) dcgmMetrics(w http.ResponseWriter, _ *http.Request) error {
	busy, memory := m.window.shares(m.scheduler)
	x := &exposition{prefix: "DCGM_FI_"}
	field := func(name string, value float64) {
		x.family(name, "gauge")
		for i := range max(m.cfg.GPUs, 1) {
			x.sample(name, fmt.Sprintf(
				`gpu="%[1]d",UUID="GPU-00000000-0000-0000-0000-%012[1]d",device="nvidia%[1]d",modelName="NVIDIA H100 80GB HBM3",Hostname="sim"`, i), value)
		}
	}
	field("DEV_GPU_UTIL", math.Round(100*busy))
	field("PROF_GR_ENGINE_ACTIVE", busy)
	field("PROF_DRAM_ACTIVE", memory)
	x.send(w)
	return nil
}
