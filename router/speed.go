package router

import (
	"math"
	"time"
)

const (
	// Evidence is a count of timings that fades over this time. A speed is half
	// trusted at halfTrust of it.
	evidenceMemory = 5 * time.Minute
	halfTrust      = 4
	// slowestLearning keeps a well-known speed following the last few dozen timings.
	slowestLearning = 0.05
	// outputMemory is the number of answers in the moving mean of their length.
	outputMemory = 32
)

// work is what an engine does in some interval.
type work struct {
	prefill float64 // tokens computed for prompts
	steps   float64 // each gives every answer one token
	context float64 // tokens in the batch, summed over the steps
}

// pace is the seconds that a unit of each kind of work takes.
type pace struct{ prefill, step, context float64 }

func (p pace) of(w work) float64 { return p.prefill*w.prefill + p.step*w.steps + p.context*w.context }

// stepWith returns the seconds of a step with no prefill in it.
func (p pace) stepWith(context float64) float64 { return p.step + p.context*context }

// speed is what has been learned of a replica.
type speed struct {
	pace
	output   float64 // tokens in an answer
	evidence float64
}

// assumedSpeed stands until a replica, or its pool, has shown its own.
var assumedSpeed = speed{pace: pace{prefill: 1.0 / 10_000, step: 0.02, context: 20e-9}, output: 200}

// learn takes in how long some work took. The error is shared among the kinds
// of work by their part in the prediction, so a busy replica is not taken for a
// slow one. Corrections are bounded factors: a pace stays positive, and one
// stall moves it little.
func (s *speed) learn(w work, took time.Duration) {
	if took <= 0 || w.steps == 0 {
		return
	}
	s.evidence++
	predicted := s.of(w)
	miss := min(max(math.Log(took.Seconds()/predicted), -1), 1)
	correction := max(slowestLearning, 1-s.trust()) * miss / predicted
	s.prefill *= math.Exp(correction * s.prefill * w.prefill)
	s.step *= math.Exp(correction * s.step * w.steps)
	s.context *= math.Exp(correction * s.context * w.context)
}

func (s *speed) learnOutput(tokens int) { s.output += (float64(tokens) - s.output) / outputMemory }

// trust goes from 0, for a speed that is assumed or long out of date, to 1.
func (s *speed) trust() float64 { return s.evidence / (s.evidence + halfTrust) }

// Forecast is what a replica is expected to do with one more request.
type Forecast struct {
	// FirstToken is the wait for the prefill ahead of the request, and its own.
	FirstToken time.Duration
	// Step is the time between tokens while no prompt is being prefilled. Each
	// token prefilled stalls every answer under way by 1/PrefillRate.
	Step        time.Duration
	PrefillRate float64 // tokens a second
	// Trust is 0 while these are assumptions, and nears 1 with recent timings.
	Trust float64
}

// Forecast predicts the service of a prompt of so many tokens, of which the
// replica should hold so many cached.
func (l *load) Forecast(now time.Time, tokens, cached int) Forecast {
	l.advance(now)
	context := float64(l.context + tokens)
	return Forecast{
		FirstToken:  seconds(l.speed.of(work{prefill: l.backlog(now) + float64(tokens-cached), steps: 1, context: context})),
		Step:        seconds(l.speed.stepWith(context)),
		PrefillRate: 1 / l.speed.prefill,
		Trust:       l.speed.trust(),
	}
}
