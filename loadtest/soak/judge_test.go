package soak

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/status"
)

func soundRun() *evidence {
	level := sample{heap: 20, resident: 60, goroutines: 50, descriptors: 40}
	return &evidence{
		duration: 20 * time.Minute, before: level, after: level, samples: slices.Repeat([]sample{level}, 30),
		calls: []call{
			{task: "a", id: "1", status: 200, ending: answered},
			{task: "b", id: "2", status: 200, ending: broken},
			{task: "c", id: "3", status: 429, ending: refused},
			{task: "d", ending: left},
			{task: "e", ending: left},
			{task: "f", id: "6", status: 401, ending: unknown},
			{task: "g", id: "7", status: 408, ending: refused},
		},
		records: []record{
			{Task: "a", ID: "1", Status: 200, Result: "answered", Prompt: 9, Cached: 4, Output: 2},
			{Task: "b", ID: "2", Status: 200, Result: "failed"},
			{Task: "c", ID: "3", Status: 429, Result: "rejected"},
			{Task: "d", ID: "4", Status: 499, Result: "cancelled"},
		},
		usage: map[string]tokens{"1": {9, 4, 2}, "2": {}, "4": {}},
	}
}

func TestEachCheckCanFail(t *testing.T) {
	if failed := failed(soundRun().judgeFaults()); failed != nil {
		t.Fatalf("a sound run failed %v", failed)
	}
	leak := func(figure func(*sample) *float64) func(*evidence) {
		return func(e *evidence) {
			for i := range e.samples {
				*figure(&e.samples[i]) += 3 * float64(i)
			}
		}
	}
	const records = "Records match clients"
	for i, c := range []struct {
		check string
		spoil func(*evidence)
	}{
		{"Heap levels off", leak(func(s *sample) *float64 { return &s.heap })},
		{"Resident memory levels off", leak(func(s *sample) *float64 { return &s.resident })},
		{"Goroutines level off", leak(func(s *sample) *float64 { return &s.goroutines })},
		{"Descriptors level off", leak(func(s *sample) *float64 { return &s.descriptors })},
		{"Back at rest", func(e *evidence) { e.after.goroutines += 20 }},
		{"Back at rest", func(e *evidence) { e.after.descriptors += 20 }},
		{"Slots and holds end at zero", func(e *evidence) {
			e.held = stillHeld(&status.Status{Models: []status.Model{{Backends: []status.Backend{{InFlight: 1}}}}})
		}},
		{"Slots and holds end at zero", func(e *evidence) {
			e.held = stillHeld(&status.Status{Teams: []status.Team{{Budget: &status.Budget{Held: 1}}}})
		}},
		{"Every call ends clearly", func(e *evidence) { e.calls[0].ending = lost }},
		{records, func(e *evidence) { e.records = slices.Delete(e.records, 2, 3) }},
		{records, func(e *evidence) { e.records = e.records[:3] }}, // only the engine knows of it
		{records, func(e *evidence) { e.usage["7"] = tokens{} }},   // it was read after all
		{records, func(e *evidence) { e.records = append(e.records, e.records[2]) }},
		{records, func(e *evidence) { e.records = append(e.records, record{Task: "z"}) }},
		{records, func(e *evidence) { e.records[1].Result = "cancelled" }},
		{records, func(e *evidence) { e.records[2].ID = "9" }},
		{records, func(e *evidence) { e.records[2].Status = 503 }},
		{"Tokens match engines", func(e *evidence) { e.records[0].Cached++ }},
	} {
		e := soundRun()
		c.spoil(e)
		if failed := failed(e.judgeFaults()); !slices.Contains(failed, c.check) {
			t.Errorf("case %d failed %q, want %q", i, failed, c.check)
		}
	}
}

func failed(checks []verdict) []string { return (&Report{Checks: checks}).Failed() }

func TestEachCheckOfTheHostilePartCanFail(t *testing.T) {
	sound := func() *evidence {
		e := soundRun()
		for i := 1; i < len(e.calls); i++ {
			e.calls[i].team = hostileTeam
		}
		e.memoryCap, e.outcomes = 100<<20, outcomeCounts{taken: 1, refused: 9}
		return e
	}
	if failed := failed(sound().judgeHostile()); failed != nil {
		t.Fatalf("a sound run failed %v", failed)
	}
	for check, spoil := range map[string]func(*evidence){
		"Other teams are served":     func(e *evidence) { e.calls[2].team = "chat" },
		"Memory stays under its cap": func(e *evidence) { e.samples[7].resident = 101 },
		"Its outcomes are bounded":   func(e *evidence) { e.outcomes.taken = 10 },
		"Records match clients":      func(e *evidence) { e.records = e.records[1:] },
	} {
		e := sound()
		spoil(e)
		if failed := failed(e.judgeHostile()); !slices.Contains(failed, "Hostile team: "+check) {
			t.Errorf("failed %q, want %q", failed, check)
		}
	}
}
