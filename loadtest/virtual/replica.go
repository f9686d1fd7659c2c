package virtual

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/loadtest/internal/sim"
)

// scrapeEvery is how often the gateway reads a vLLM's metrics unless admission wants them sooner.
var scrapeEvery = engine.KindOf("vllm", engine.Catalog{}).ScrapeEvery

// replica runs a simulated engine on the agenda.
type replica struct {
	agenda *agenda
	engine *sim.Engine
	cfg    sim.Config
	speed  float64

	onToken  func(*sim.Sequence)
	stepEnd  *timer
	stepping bool

	inDispatcher *dispatch.Replica
	nextScrape   time.Time

	// The baselines go by these counters, which are independent of the dispatcher's.
	inFlight, pending, promptTokens int
}

func newReplica(a *agenda, cfg sim.Config, speed float64, onToken func(*sim.Sequence)) *replica {
	r := &replica{agenda: a, engine: sim.New(cfg), cfg: cfg, speed: speed, onToken: onToken}
	r.stepEnd = a.newTimer(r.finishStep)
	return r
}

func (r *replica) submit(request sim.Request) error {
	_, err := r.engine.Submit(request)
	if !r.stepping {
		r.startStep()
	}
	return err
}

func (r *replica) startStep() {
	r.stepping = !r.engine.Idle()
	if r.stepping {
		r.stepEnd.Reset(time.Duration(float64(r.engine.StartStep()) / r.speed))
	}
}

// finishStep leaves stepping set while it calls onToken, because the end of an
// answer can make the dispatcher send this replica a waiting request.
func (r *replica) finishStep() {
	for _, sequence := range r.engine.FinishStep() {
		r.onToken(sequence)
	}
	r.startStep()
}

// scrapeIfDue gives the dispatcher the engine's metrics, if it has asked for them or the last are old.
func (r *replica) scrapeIfDue() {
	now := r.agenda.Now()
	select {
	case <-r.inDispatcher.MetricsWanted():
	default:
		if now.Before(r.nextScrape) {
			return
		}
	}
	r.nextScrape = now.Add(scrapeEvery)
	load := r.engine.Load()
	r.inDispatcher.ReportMetrics(engine.Metrics{
		KVTokens: r.cfg.KVTokens, BlockTokens: r.cfg.BlockSize,
		Running: load.Running, Waiting: load.Waiting, KVUsage: load.KVUsage(), HasKVUsage: true,
	}, now)
}
