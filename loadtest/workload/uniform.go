package workload

import "time"

// Uniform is traffic of single requests that arrive at random and share one
// system prompt. Lengths vary by half either way about their means.
type Uniform struct {
	Requests       int
	PerSecond      float64
	SystemTokens   int // 0 leaves the system prompt out
	QuestionTokens int
	OutputTokens   int
}

// Hot is one popular system prompt, at over three times the rate that one
// default simulated engine can answer.
var Hot = Uniform{Requests: 4000, PerSecond: 40, SystemTokens: 8000, QuestionTokens: 200, OutputTokens: 200}

// Workload returns the traffic for a seed.
func (u Uniform) Workload(seed uint64) Workload {
	r, system := random(seed, forArrivals), text(derive(seed, forSystem), u.SystemTokens)
	about := func(mean int) int { return max(1, between(r, mean-mean/2, mean+mean/2)) }
	w := make(Workload, u.Requests)
	var start time.Duration
	for i := range w {
		question := about(u.QuestionTokens)
		w[i] = Conversation{
			Start: start,
			Turns: []Turn{{OutputTokens: about(u.OutputTokens)}},
			Prompt: func([]string) (p Prompt) {
				if system != "" {
					p.Messages = append(p.Messages, Message{"system", system})
				}
				p.Messages = append(p.Messages, Message{"user", text(derive(seed, forQuestion, uint64(i)), question)})
				return p
			},
		}
		start += poisson(r, u.PerSecond)
	}
	return w
}
