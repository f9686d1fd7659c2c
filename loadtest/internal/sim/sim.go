// Package sim is a discrete-event model of an inference engine's scheduler:
// continuous batching, chunked prefill and a prefix cache of finite size.
//
// In each step every decoding sequence gets one token, and the prompts share one
// chunk of prefill, so a long prompt slows every stream beside it:
//
//	step = step time + prefilled tokens / prefill rate + context tokens × context time
//
// Only full blocks are cached, generated tokens included. A block hits only if
// everything before it is equal.
//
// It has no clock and no goroutine. The caller owns time: it calls StartStep,
// lets the returned duration pass, really or virtually, and calls FinishStep.
// Sequences may be submitted and aborted at any point, also during a step.
package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Config describes an engine. A zero or negative field takes its default.
type Config struct {
	BlockSize    int           // tokens in a KV block; 16
	KVTokens     int           // KV memory, rounded down to whole blocks; 1,000,000
	MaxSequences int           // running at once; 128
	ChunkTokens  int           // prefilled in one step, over all sequences; 2,048
	PrefillRate  float64       // tokens a second; 16,000
	StepTime     time.Duration // of every step; 12 ms
	ContextTime  time.Duration // added for each context token in the batch; 40 ns
}

// WithDefaults returns c with every default filled in.
func (c Config) WithDefaults() Config {
	c.BlockSize = positiveOr(c.BlockSize, 16)
	c.KVTokens = max(1, positiveOr(c.KVTokens, 1_000_000)/c.BlockSize) * c.BlockSize
	c.MaxSequences = positiveOr(c.MaxSequences, 128)
	c.ChunkTokens = positiveOr(c.ChunkTokens, 2048)
	c.PrefillRate = positiveOr(c.PrefillRate, 16_000)
	c.StepTime = positiveOr(c.StepTime, 12*time.Millisecond)
	c.ContextTime = positiveOr(c.ContextTime, 40*time.Nanosecond)
	return c
}

func positiveOr[T int | float64 | time.Duration](value, fallback T) T {
	if value > 0 {
		return value
	}
	return fallback
}

// Load is what an engine is doing at one instant.
type Load struct {
	Running     int
	Waiting     int
	UsedBlocks  int // held by running sequences; idle cached blocks count as free
	TotalBlocks int
	Preemptions int // since the engine started
}

// KVUsage returns the share of KV memory in use, from 0 to 1.
func (l Load) KVUsage() float64 { return float64(l.UsedBlocks) / float64(l.TotalBlocks) }

// Engine is one replica. It is not safe for concurrent use.
type Engine struct {
	cfg  Config
	pool *pool

	// Both are in scheduling order, so the next to run is the first that waits
	// and the next to be preempted is the last that runs.
	waiting []*Sequence
	running []*Sequence

	emitting    []*Sequence // those that get a token when this step ends
	submitted   int
	preemptions int
	memoryTime  time.Duration
}

// New returns an idle engine with an empty cache.
func New(cfg Config) *Engine {
	cfg = cfg.WithDefaults()
	return &Engine{cfg: cfg, pool: newPool(cfg.KVTokens / cfg.BlockSize)}
}

// Submit queues a request. It refuses one that could never finish.
func (e *Engine) Submit(r Request) (*Sequence, error) {
	if r.PromptTokens < 1 || r.OutputTokens < 1 {
		return nil, fmt.Errorf("a sequence needs prompt and output tokens, and has %d and %d", r.PromptTokens, r.OutputTokens)
	}
	if total := r.PromptTokens + r.OutputTokens; total > e.cfg.KVTokens {
		return nil, fmt.Errorf("a sequence of %d tokens does not fit in a KV memory of %d", total, e.cfg.KVTokens)
	}
	e.submitted++
	s := &Sequence{Request: r, arrival: e.submitted}
	e.waiting = insert(e.waiting, s)
	return s, nil
}

// Abort ends a sequence at once. The blocks that it filled stay cached.
// It does nothing to a sequence that has ended.
func (e *Engine) Abort(s *Sequence) {
	s.aborted = true
	e.release(s)
	e.waiting = remove(e.waiting, s)
	e.running = remove(e.running, s)
}

// Idle reports whether a step would have nothing to do.
func (e *Engine) Idle() bool { return len(e.running) == 0 && len(e.waiting) == 0 }

// Load returns the engine's present load.
func (e *Engine) Load() Load {
	return Load{
		Running:     len(e.running),
		Waiting:     len(e.waiting),
		UsedBlocks:  e.pool.size() - e.pool.free,
		TotalBlocks: e.pool.size(),
		Preemptions: e.preemptions,
	}
}

func schedulingOrder(a, b *Sequence) int {
	return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.arrival, b.arrival))
}

func insert(queue []*Sequence, s *Sequence) []*Sequence {
	i, _ := slices.BinarySearchFunc(queue, s, schedulingOrder)
	return slices.Insert(queue, i, s)
}

func remove(queue []*Sequence, s *Sequence) []*Sequence {
	if i, found := slices.BinarySearchFunc(queue, s, schedulingOrder); found {
		return slices.Delete(queue, i, i+1)
	}
	return queue
}
