// Package workload describes traffic to replay: recorded traces, one hot system
// prompt, and generated agents.
//
// A workload is a plan, and is the same for the same seed. Prompts are written
// only when they are asked for, so a trace of a hundred million tokens takes
// little memory.
package workload

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Workload is a list of conversations in order of their start.
type Workload []Conversation

// Conversation starts at its time whatever the server does. Each later turn
// waits for the answer before it.
type Conversation struct {
	Start time.Duration
	Turns []Turn
	// Prompt writes the turn that follows the given answers. It is safe for concurrent use.
	Prompt func(answers []string) Prompt
}

// Turn is one request.
type Turn struct {
	Think        time.Duration // after the previous answer; 0 in the first turn
	OutputTokens int
}

// Requests returns the number of turns in all conversations.
func (w Workload) Requests() int {
	n := 0
	for _, c := range w {
		n += len(c.Turns)
	}
	return n
}

// Faster returns the workload with conversations arriving rate times as often.
// Think times stay.
func (w Workload) Faster(rate float64) Workload {
	return w.Retimed(func(start time.Duration) time.Duration { return time.Duration(float64(start) / rate) })
}

// Retimed returns the workload with each start moved, as for a delay or a
// surge. The function must keep their order.
func (w Workload) Retimed(move func(start time.Duration) time.Duration) Workload {
	w = slices.Clone(w)
	for i := range w {
		w[i].Start = move(w[i].Start)
	}
	return w
}

// Streamed reports whether a conversation is streamed when a share of them are
// not. Those are spread evenly, and are the same in every run.
func Streamed(conversation int, unstreamedShare float64) bool {
	return int(float64(conversation+1)*unstreamedShare) == int(float64(conversation)*unstreamedShare)
}

// Each use of a seed has a stream of its own, so that none shifts another.
const (
	forArrivals = iota + 1
	forBlock
	forQuestion
	forSystem
	forTools
	forShape
	forShuffle
)

// derive returns a seed that depends on all of its parts, by SplitMix64.
func derive(parts ...uint64) uint64 {
	var x uint64
	for _, part := range parts {
		x = (x ^ part) + 0x9E3779B97F4A7C15
		x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
		x = (x ^ x>>27) * 0x94D049BB133111EB
		x ^= x >> 31
	}
	return x
}

func random(parts ...uint64) *rand.Rand { return rand.New(rand.NewPCG(derive(parts...), 0)) }

func between(r *rand.Rand, low, high int) int { return low + r.IntN(high-low+1) }

// poisson returns the wait for the next of so many random arrivals a second.
func poisson(r *rand.Rand, perSecond float64) time.Duration {
	return time.Duration(r.ExpFloat64() / perSecond * float64(time.Second))
}
