package sim

import (
	"flag"
	"log"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// A fixed seed, unless the command line gives another.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func TestAnyScheduleKeepsTheBooksAndFinishes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := New(Config{
			BlockSize:    testBlock,
			KVTokens:     rapid.IntRange(48, 120).Draw(t, "kv"),
			MaxSequences: rapid.IntRange(1, 6).Draw(t, "sequences"),
			ChunkTokens:  rapid.IntRange(1, 40).Draw(t, "chunk"),
		})
		var all []*Sequence
		add := func(t *rapid.T) {
			r := request(rapid.IntRange(1, 4).Draw(t, "document"),
				rapid.IntRange(1, 24).Draw(t, "prompt"), rapid.IntRange(1, 24).Draw(t, "output"))
			r.Priority = float64(rapid.IntRange(0, 2).Draw(t, "priority"))
			s, err := e.Submit(r)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, s)
		}
		add(t)
		t.Repeat(map[string]func(*rapid.T){
			"":       func(t *rapid.T) { checkBooks(t, e) },
			"submit": add,
			"step":   func(*rapid.T) { step(e) },
			"abort":  func(t *rapid.T) { e.Abort(all[rapid.IntRange(0, len(all)-1).Draw(t, "victim")]) },
		})

		for steps := 0; !e.Idle(); steps++ {
			if steps > 100_000 {
				t.Fatalf("no end in sight: %+v", e.Load())
			}
			step(e)
			checkBooks(t, e)
		}
		for _, s := range all {
			if !s.Done() && !s.aborted || s.Cached()%testBlock != 0 || s.Cached() >= s.PromptTokens {
				t.Fatalf("ended as %+v", s)
			}
		}
	})
}

func checkBooks(t *rapid.T, e *Engine) {
	holders := map[slot]int{}
	for _, s := range e.running {
		for _, at := range s.held {
			holders[at]++
		}
	}
	if load := e.Load(); load.UsedBlocks != len(holders) || load.Running > e.cfg.MaxSequences {
		t.Fatalf("load = %+v with %d blocks held", load, len(holders))
	}
	for at, b := range e.pool.blocks {
		if b.refs != holders[slot(at)] {
			t.Fatalf("slot %d has %d references and %d holders", at, b.refs, holders[slot(at)])
		}
	}
	for id, at := range e.pool.index {
		if b := e.pool.blocks[at]; !b.cached || b.id != id {
			t.Fatalf("the index has %x at %+v", id, b)
		}
		if _, found := e.pool.index[id-1]; !found && uint32(id) > 0 {
			t.Fatalf("block %x outlived the one before it", id)
		}
	}
}
