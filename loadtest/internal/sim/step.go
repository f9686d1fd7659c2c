package sim

import (
	"slices"
	"time"
)

// batch sums up the work of one step.
type batch struct {
	prefill int // tokens computed for prompts
	context int // tokens attended to
}

// StartStep chooses the next batch and returns how long it takes. Running
// sequences go first; waiting ones join while there are prefill tokens, sequence
// slots and KV memory to spare. Each call must be followed by FinishStep.
func (e *Engine) StartStep() time.Duration {
	var b batch
	e.emitting = e.emitting[:0]
	preemptions := e.preemptions

	for i := 0; i < len(e.running); i++ { //nolint:intrange // Preemption shortens the slice.
		if s := e.running[i]; e.grow(s) {
			e.compute(s, &b)
		}
	}
	// Memory freed by a preemption is for those that run, not for newcomers.
	for e.preemptions == preemptions && b.prefill < e.cfg.ChunkTokens {
		s := e.admit()
		if s == nil {
			break
		}
		e.compute(s, &b)
	}

	prefill := time.Duration(float64(b.prefill) * float64(time.Second) / e.cfg.PrefillRate)
	e.memoryTime = e.cfg.StepTime + time.Duration(b.context)*e.cfg.ContextTime
	return e.memoryTime + prefill
}

// MemoryTime returns the part of the latest step that reads weights and context.
// The rest is prefill, which computes.
func (e *Engine) MemoryTime() time.Duration { return e.memoryTime }

// FinishStep ends the step and returns the sequences that got a token in it.
// The slice is valid until the next StartStep.
func (e *Engine) FinishStep() []*Sequence {
	e.emitting = slices.DeleteFunc(e.emitting, func(s *Sequence) bool { return s.aborted })
	for _, s := range e.emitting {
		s.generated++
		if s.Done() {
			e.release(s)
			e.running = remove(e.running, s)
		}
	}
	return e.emitting
}

// admit starts the first waiting sequence, if there is room for its whole
// prompt. Nothing overtakes a sequence that does not fit.
func (e *Engine) admit() *Sequence {
	if len(e.waiting) == 0 || len(e.running) >= e.cfg.MaxSequences {
		return nil
	}
	s := e.waiting[0]

	// The last token is always computed, since its logits give the next one.
	reusable := s.Blocks[:min(len(s.Blocks), (s.length()-1)/e.cfg.BlockSize)]
	held, hits, ok := e.pool.reserve(reusable, (s.length()+e.cfg.BlockSize-1)/e.cfg.BlockSize)
	if !ok {
		return nil
	}
	s.held, s.computed = held, hits*e.cfg.BlockSize
	if !s.started {
		s.started, s.cached = true, s.computed
	}
	e.waiting[0] = nil
	e.waiting = e.waiting[1:]
	e.running = insert(e.running, s)
	return s
}

// grow makes room for a running sequence's newest token, preempting from the
// back of the batch. It reports false if s itself had to go.
func (e *Engine) grow(s *Sequence) bool {
	if s.length() <= len(s.held)*e.cfg.BlockSize {
		return true
	}
	for e.pool.free == 0 {
		victim := e.running[len(e.running)-1]
		e.release(victim)
		e.running = remove(e.running, victim)
		e.waiting = insert(e.waiting, victim)
		e.preemptions++
		if victim == s {
			return false
		}
	}
	s.held = append(s.held, e.pool.allocate())
	return true
}

// compute adds a sequence's next token, or the next chunk of its prompt, to the
// batch. As in vLLM, blocks count as cached from the moment they are scheduled,
// so equal prompts in one batch are computed once.
func (e *Engine) compute(s *Sequence, b *batch) {
	tokens := 1
	if !s.decoding() {
		tokens = min(s.length()-s.computed, e.cfg.ChunkTokens-b.prefill)
		if tokens == 0 {
			return
		}
		b.prefill += tokens
	}
	fullBefore := s.computed / e.cfg.BlockSize
	s.computed += tokens
	b.context += s.computed
	for i := fullBefore; i < min(s.computed/e.cfg.BlockSize, len(s.Blocks)); i++ {
		s.held[i] = e.pool.publish(s.held[i], s.Blocks[i])
	}
	if s.computed == s.length() {
		e.emitting = append(e.emitting, s)
	}
}

// release frees a sequence's memory from the tail, so that the head, which more
// prompts share, is the last to be evicted.
func (e *Engine) release(s *Sequence) {
	for _, at := range slices.Backward(s.held) {
		e.pool.release(at)
	}
	s.held, s.computed = nil, 0
}
