package engine

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/internal/sim"
)

// scheduler runs a sim.Engine in real time.
//
// It keeps a clock of its own, which advances by exactly the length of each
// step. When the process is late, steps run back to back until that clock has
// caught up, so lateness never accumulates. A job joins only the steps that start
// after its arrival, so catching up never answers one too early either.
type scheduler struct {
	cfg     sim.Config
	speed   float64
	wake    chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	mu       sync.Mutex
	process  *process
	lifetime Stats
	device   deviceClock
	closed   bool
}

// process is the state that a restart loses.
type process struct {
	started time.Time
	dead    chan struct{}
	core    *sim.Engine
	inbox   []*job // arrived after the present step began
	choices map[*sim.Sequence]*choice

	totals       Stats
	stopped      int // sequences that ended by themselves
	truncated    int // sequences that reached their limit
	steps        int
	drainedSteps int
	lastStepTime time.Duration
}

func newProcess(cfg sim.Config, started time.Time) *process {
	return &process{started: started, dead: make(chan struct{}), core: sim.New(cfg), choices: map[*sim.Sequence]*choice{}}
}

func startScheduler(cfg sim.Config, speed float64) *scheduler {
	ctx, stop := context.WithCancel(context.Background())
	s := &scheduler{
		cfg:     cfg,
		speed:   speed,
		wake:    make(chan struct{}, 1),
		stop:    stop,
		stopped: make(chan struct{}),
		process: newProcess(cfg, time.Now()),
	}
	go s.run(ctx)
	return s
}

func (s *scheduler) run(ctx context.Context) {
	defer close(s.stopped)
	var clock time.Time
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		p, end := s.startStep(clock)
		if p == nil {
			select {
			case <-s.wake:
			case <-ctx.Done():
			}
			continue
		}
		clock = end
		if early := time.Until(clock); early > 0 {
			timer.Reset(early)
			select {
			case <-timer.C:
			case <-p.dead:
				clock = time.Now()
				continue
			}
		}
		s.finishStep(p)
	}
}

// startStep begins a step at clock, or at the next arrival if the engine is idle
// until then. It returns nil if there is no work.
func (s *scheduler) startStep(clock time.Time) (p *process, end time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p = s.process
	if p.core.Idle() {
		if len(p.inbox) == 0 {
			return nil, clock
		}
		if next := p.inbox[0].arrived; next.After(clock) {
			clock = next
		}
	}
	for len(p.inbox) > 0 && !p.inbox[0].arrived.After(clock) {
		p.enqueue(p.inbox[0])
		p.inbox = slices.Delete(p.inbox, 0, 1)
	}
	p.lastStepTime = time.Duration(float64(p.core.StartStep()) / s.speed)
	s.device.startStep(clock, deviceTime{busy: p.lastStepTime, memory: time.Duration(float64(p.core.MemoryTime()) / s.speed)})
	return p, clock.Add(p.lastStepTime)
}

func (p *process) enqueue(j *job) {
	for _, c := range j.choices {
		sequence, err := p.core.Submit(c.request)
		if err != nil {
			panic("engine: a request passed the length check and does not fit: " + err.Error())
		}
		c.sequence = sequence
		p.choices[sequence] = c
	}
}

func (s *scheduler) finishStep(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.steps++
	for _, sequence := range p.core.FinishStep() {
		c := p.choices[sequence]
		for _, stats := range []*Stats{&p.totals, &s.lifetime} {
			c.countToken(stats)
		}
		if sequence.Done() {
			delete(p.choices, sequence)
			if c.truncated {
				p.truncated++
			} else {
				p.stopped++
			}
		}
		c.job.pending--
		c.generated.Add(1)
		signal(c.job.progress)
	}
}

// submit starts a job, which the caller must release.
func (s *scheduler) submit(j *job) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errorf(http.StatusServiceUnavailable, "The engine has stopped.")
	}
	j.arrived, j.process, j.pending = time.Now(), s.process, j.outputTokens()
	s.process.inbox = append(s.process.inbox, j)
	s.lifetime.Requests++
	signal(s.wake)
	return nil
}

// release aborts whatever is left of a job.
func (s *scheduler) release(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.pending == 0 {
		return
	}
	p := j.process
	p.totals.Aborted++
	s.lifetime.Aborted++
	p.inbox = slices.DeleteFunc(p.inbox, func(other *job) bool { return other == j })
	for _, c := range j.choices {
		if c.sequence != nil {
			p.core.Abort(c.sequence)
			delete(p.choices, c.sequence)
		}
	}
}

// restart kills the process, and with it every open job, and starts another.
func (s *scheduler) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	// The start time must be seen to change, however soon the restart comes.
	started := time.Now()
	if earliest := s.process.started.Add(10 * time.Millisecond); started.Before(earliest) {
		started = earliest
	}
	close(s.process.dead)
	s.process = newProcess(s.cfg, started)
}

func (s *scheduler) close() {
	s.stop()
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.process.dead)
	}
	s.mu.Unlock()
	<-s.stopped
}

// signal wakes the receiver of a channel with a buffer of one, without waiting.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// snapshot is the present process as its metrics show it.
type snapshot struct {
	load               sim.Load
	totals             Stats
	started            time.Time
	stopped, truncated int
	steps              int
	lastStepTime       time.Duration
	closed             bool
}

func (s *scheduler) snapshot() snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.process
	return snapshot{
		load: p.load(), totals: p.totals, started: p.started, stopped: p.stopped, truncated: p.truncated,
		steps: p.steps, lastStepTime: p.lastStepTime, closed: s.closed,
	}
}

// drainSteps reports whether a step has ended since it was last asked.
func (s *scheduler) drainSteps() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.process
	fresh := p.steps > p.drainedSteps
	p.drainedSteps = p.steps
	return fresh
}

func (s *scheduler) stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats, load := s.lifetime, s.process.load()
	stats.Running, stats.Waiting = load.Running, load.Waiting
	return stats
}

func (p *process) load() sim.Load {
	load := p.core.Load()
	for _, j := range p.inbox {
		load.Waiting += len(j.choices)
	}
	return load
}
