package sim

import (
	"slices"
	"testing"
	"time"
)

const testBlock = 4

// request returns a request whose tokens are the start of a numbered document.
func request(document, prompt, output int) Request {
	r := Request{ID: document, PromptTokens: prompt, OutputTokens: output}
	for i := range (prompt + output) / testBlock {
		r.Blocks = append(r.Blocks, BlockID(document<<32|i))
	}
	return r
}

func submit(tb testing.TB, e *Engine, r Request) *Sequence {
	tb.Helper()
	s, err := e.Submit(r)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func step(e *Engine) (took time.Duration, emitted []int) {
	took = e.StartStep()
	for _, s := range e.FinishStep() {
		emitted = append(emitted, s.ID)
	}
	return took, emitted
}

// drain steps until the engine is idle and returns the ids in order of finishing.
func drain(e *Engine) (finished []int) {
	for !e.Idle() {
		e.StartStep()
		for _, s := range e.FinishStep() {
			if s.Done() {
				finished = append(finished, s.ID)
			}
		}
	}
	return finished
}

func run(t *testing.T, e *Engine, r Request) (cached int) {
	t.Helper()
	s := submit(t, e, r)
	drain(e)
	return s.Cached()
}

func TestCacheArithmetic(t *testing.T) {
	for name, tc := range map[string]struct {
		first, second Request
		want          int
	}{
		"another prompt misses":              {request(1, 16, 1), request(2, 16, 1), 0},
		"only full blocks hit":               {request(1, 11, 1), request(1, 30, 1), 8},
		"the last token is recomputed":       {request(1, 16, 1), request(1, 16, 1), 12},
		"one more token frees the block":     {request(1, 16, 1), request(1, 17, 1), 16},
		"generated tokens hit":               {request(1, 6, 11), request(1, 30, 1), 16},
		"the last generated token has no KV": {request(1, 6, 10), request(1, 30, 1), 12},
		"unnamed blocks are not cached":      {Request{PromptTokens: 16, OutputTokens: 1}, request(0, 17, 1), 0},
	} {
		t.Run(name, func(t *testing.T) {
			e := New(Config{BlockSize: testBlock, KVTokens: 400})
			run(t, e, tc.first)
			if got := run(t, e, tc.second); got != tc.want {
				t.Errorf("cached = %d, want %d", got, tc.want)
			}
		})
	}
}

func TestEvictionTakesTheTailOfTheLeastRecentlyUsed(t *testing.T) {
	for document, want := range map[int]int{1: 16, 2: 8} {
		e := New(Config{BlockSize: testBlock, KVTokens: 10 * testBlock})
		run(t, e, request(1, 16, 1))
		run(t, e, request(2, 16, 1))
		run(t, e, request(1, 17, 1))
		run(t, e, request(3, 16, 1)) // two blocks are empty, and two must be evicted
		if got := run(t, e, request(document, 17, 1)); got != want {
			t.Errorf("document %d: cached = %d, want %d", document, got, want)
		}
	}
}

func TestRunningSequencesShareBlocks(t *testing.T) {
	e := New(Config{BlockSize: testBlock, KVTokens: 7 * testBlock})
	submit(t, e, request(1, 17, 2))
	second := submit(t, e, request(1, 17, 2))
	step(e)
	if load := e.Load(); load.Running != 2 || load.UsedBlocks != 6 || second.Cached() != 16 {
		t.Errorf("load = %+v with %d cached; want 2 running in 6 blocks with 16 cached", load, second.Cached())
	}
}

func TestChunkedPrefillRunsBesideDecoding(t *testing.T) {
	e := New(Config{BlockSize: testBlock})
	submit(t, e, request(1, 100, 10))
	step(e)
	submit(t, e, request(2, 3648, 10))

	const base, perContext = 12 * time.Millisecond, 40 * time.Nanosecond
	for i, want := range []struct {
		took    time.Duration
		emitted []int
	}{
		{base + 128*time.Millisecond + (101+2048)*perContext, []int{1}},
		{base + 100*time.Millisecond + (102+3648)*perContext, []int{1, 2}},
		{base + (103+3649)*perContext, []int{1, 2}},
	} {
		if took, emitted := step(e); took != want.took || !slices.Equal(emitted, want.emitted) {
			t.Errorf("step %d took %v and emitted %v, want %+v", i, took, emitted, want)
		}
	}
}

func TestSequencesWaitForRoom(t *testing.T) {
	for name, cfg := range map[string]Config{
		"slots":  {BlockSize: testBlock, MaxSequences: 2},
		"memory": {BlockSize: testBlock, KVTokens: 8 * testBlock},
	} {
		t.Run(name, func(t *testing.T) {
			e := New(cfg)
			submit(t, e, request(1, 9, 3))
			submit(t, e, request(2, 9, 1))
			submit(t, e, request(3, 9, 1))
			for i, want := range [][]int{{1, 2}, {1, 3}, {1}} {
				if _, got := step(e); !slices.Equal(got, want) {
					t.Errorf("step %d emitted %v, want %v", i, got, want)
				}
			}
		})
	}
}

func TestLowerPriorityValuesOvertakeTheQueue(t *testing.T) {
	e := New(Config{BlockSize: testBlock, MaxSequences: 1})
	for id, priority := range []float64{5, 0, 5, -1} {
		r := request(id, 8, 2)
		r.Priority = priority
		submit(t, e, r)
	}
	if got, want := drain(e), []int{3, 1, 0, 2}; !slices.Equal(got, want) {
		t.Errorf("finished in order %v, want %v", got, want)
	}
}

func TestPreemptionTakesTheLastInOrder(t *testing.T) {
	for priority, want := range map[float64][]int{0: {1, 2}, -1: {2, 1}} {
		e := New(Config{BlockSize: testBlock, KVTokens: 6 * testBlock})
		first := submit(t, e, request(1, 8, 12))
		step(e)
		r := request(2, 8, 12)
		r.Priority = priority
		second := submit(t, e, r)

		if got := drain(e); !slices.Equal(got, want) {
			t.Errorf("priority %v: finished in order %v, want %v", priority, got, want)
		}
		if got := e.Load().Preemptions; got != 1 {
			t.Errorf("priority %v: %d preemptions, want 1", priority, got)
		}
		if first.Cached()+second.Cached() != 0 {
			t.Errorf("priority %v: resuming counted as a cache hit", priority)
		}
	}
}

func TestAbortDuringAStep(t *testing.T) {
	e := New(Config{BlockSize: testBlock, MaxSequences: 1})
	running, waiting := submit(t, e, request(1, 16, 9)), submit(t, e, request(2, 16, 9))
	e.StartStep()
	e.Abort(running)
	e.Abort(waiting)
	if emitted := e.FinishStep(); len(emitted) != 0 || !e.Idle() || e.Load().KVUsage() != 0 {
		t.Errorf("%d tokens and load %+v after the aborts, want none", len(emitted), e.Load())
	}
	if got := run(t, e, request(1, 17, 1)); got != 16 {
		t.Errorf("cached = %d, want the aborted prompt's 16", got)
	}
}

func TestSubmitRefusesWhatCannotFinish(t *testing.T) {
	e := New(Config{BlockSize: testBlock, KVTokens: 18})
	for _, r := range []Request{request(1, 0, 1), request(1, 1, 0), request(1, 10, 7)} {
		if _, err := e.Submit(r); err == nil {
			t.Errorf("Submit(%+v) succeeded", r)
		}
	}
}

// BenchmarkTrace runs one replica's share of a production-sized trace.
func BenchmarkTrace(b *testing.B) {
	requests := make([]Request, 750)
	for i := range requests {
		requests[i] = request(i%500, 12_000, 350)
	}
	for name, size := range map[string]int{"block=16": 16, "block=512": 512} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				e := New(Config{BlockSize: size})
				for _, r := range requests {
					submit(b, e, r)
					for range 40 {
						e.StartStep()
						e.FinishStep()
					}
				}
				drain(e)
			}
		})
	}
}
