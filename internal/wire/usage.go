package wire

import "github.com/sluice-gateway/sluice/internal/jsonscan"

// Count is a number of tokens that a backend may not have given. A reported
// zero is known.
type Count struct {
	N     int64
	Known bool
}

// read takes the next value if it is a number. Of two spellings of one count the
// larger stands, since proxies fill the one that they don't use with 0.
func (c *Count) read(s *jsonscan.Scanner) {
	if n, ok := s.Value().Int(); ok {
		*c = Count{max(n, c.N), true}
	}
}

func (c Count) or(other Count) Count {
	if c.Known {
		return c
	}
	return other
}

func larger(a, b Count) Count { return Count{max(a.N, b.N), a.Known || b.Known} }

// Usage is a reply's token counts, meaning the same in every dialect: Prompt
// includes Cached, CacheWrite and AudioInput, and Output includes Reasoning and
// AudioOutput.
type Usage struct {
	Prompt, Cached, Output               Count
	CacheWrite, CacheWrite1h, Reasoning  int64
	AudioInput, CachedAudio, AudioOutput int64
	// LongestPass is the largest single prompt, if Prompt is the sum of several.
	LongestPass int64
	// UncountedOutput is an estimate for choices that the engine left out of Output.
	UncountedOutput int64

	// ServiceTier is "" for the standard one, and also while TierKnown is false.
	ServiceTier string
	TierKnown   bool
}

// usageFields holds the last that a reply has said of its usage.
type usageFields struct {
	usageCounts
	passes  passes
	timings timings
	served  servedTier

	uncounted int64
}

// read takes a usage object of any dialect, and reports whether there was one.
func (u *usageFields) read(s *jsonscan.Scanner) bool {
	if s.Kind() != jsonscan.Object {
		return false
	}
	var latest, billed usageCounts
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "iterations":
			u.passes.read(s)
		case "service_tier":
			u.served.read(s)
		case "speed":
			u.served.fast = u.served.fast || string(s.Value()) == `"fast"`
		case "tokens": // Cohere's, and those of the rerankers that follow it
			latest.readObject(s)
		case "billed_units":
			billed.readObject(s)
		default:
			latest.readMember(members.Key, s)
		}
	}
	u.update(&latest)
	u.update(&billed)
	return true
}

// readWithin reads the usage that an object has as one of its members.
func (u *usageFields) readWithin(s *jsonscan.Scanner) {
	for members := s.Object(); members.Next(); {
		if string(members.Key) == "usage" {
			u.read(s)
		}
	}
}

// timings is llama.cpp's account, which older builds give in place of usage.
type timings struct{ cached, computed, predicted Count }

func (t *timings) read(s *jsonscan.Scanner) {
	var latest timings
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "cache_n":
			latest.cached.read(s)
		case "prompt_n":
			latest.computed.read(s)
		case "predicted_n":
			latest.predicted.read(s)
		}
	}
	*t = timings{latest.cached.or(t.cached), latest.computed.or(t.computed), latest.predicted.or(t.predicted)}
}

// passes is Anthropic's account of a reply that took several passes through a model.
type passes struct {
	// The usage at the top level covers the answer's own passes, in whole or in
	// part, and none of those on the side, such as compaction.
	answer, side passSum
	longest      int64
}

type passSum struct{ missed, cached, written, written1h, output int64 }

func (p *passes) read(s *jsonscan.Scanner) {
	if s.Kind() != jsonscan.Array {
		return
	}
	*p = passes{}
	for items := s.Array(); items.Next(); {
		var pass usageCounts
		kind := []byte("message")
		for members := s.Object(); members.Next(); {
			if string(members.Key) == "type" {
				kind = s.Value().Bytes()
			} else {
				pass.readMember(members.Key, s)
			}
		}
		sum := &p.side
		switch {
		case string(kind) == "message" && pass.output.N == 0:
			continue // the model declined, which is not billed
		case string(kind) == "message" || string(kind) == "fallback_message":
			sum = &p.answer
		}
		const most = 1 << 53 // as for any one count, so that no sum overflows
		*sum = passSum{
			missed: min(sum.missed+pass.input.N, most), cached: min(sum.cached+pass.cached.N, most),
			written: min(sum.written+pass.allWritten(), most), written1h: min(sum.written1h+pass.written1h.N, most),
			output: min(sum.output+pass.output.N, most),
		}
		p.longest = max(p.longest, pass.input.N+pass.cached.N+pass.allWritten())
	}
}

// addTo completes the usage that was given at the top level.
func (p *passes) addTo(u *Usage) {
	if *p == (passes{}) {
		return
	}
	longest := p.longest
	if p.answer == (passSum{}) {
		longest = max(longest, u.Prompt.N)
	}
	missed := max(u.Prompt.N-u.Cached.N-u.CacheWrite, p.answer.missed) + p.side.missed
	u.Cached.N = max(u.Cached.N, p.answer.cached) + p.side.cached
	u.Cached.Known = u.Cached.Known || u.Cached.N > 0
	u.CacheWrite = max(u.CacheWrite, p.answer.written) + p.side.written
	u.CacheWrite1h = max(u.CacheWrite1h, p.answer.written1h) + p.side.written1h
	u.Prompt = Count{missed + u.Cached.N + u.CacheWrite, true}
	u.Output = Count{max(u.Output.N, p.answer.output) + p.side.output, true}
	if longest < u.Prompt.N {
		u.LongestPass = longest
	}
}

func (u *usageFields) resolve(api *API) Usage {
	usage := Usage{
		Cached:     u.cached.or(u.timings.cached),
		Output:     u.output.or(u.timings.predicted),
		CacheWrite: u.allWritten(), CacheWrite1h: u.written1h.N, Reasoning: u.reasoning.N,
		UncountedOutput: u.uncounted,
		AudioInput:      u.audioInput.N, CachedAudio: u.cachedAudio.N, AudioOutput: u.audioOutput.N,
	}
	usage.ServiceTier, usage.TierKnown = u.served.resolve()
	input := u.input
	if api.Anthropic && input.Known {
		input.N += u.cached.N + usage.CacheWrite
	}
	missed := u.missed.or(u.timings.computed)
	if missed.Known {
		missed.N += usage.Cached.N
	}
	usage.Prompt = larger(u.prompt, input).or(missed)
	if !api.Generates {
		usage.Prompt, usage.Output = larger(usage.Prompt, u.total), Count{Known: true}
		return usage
	}
	u.reconcile(&usage)
	u.passes.addTo(&usage)
	return usage
}

// reconcile finds the tokens that a provider bills but leaves out of its counts
// of the prompt and the output.
func (c *usageCounts) reconcile(u *Usage) {
	rest := c.total.N - u.Prompt.N - u.Output.N
	switch {
	case !u.Prompt.Known || !u.Output.Known:
		if rest > 0 && u.Prompt.Known {
			u.Output = Count{rest, true}
		} else if rest > 0 && u.Output.Known {
			u.Prompt = Count{rest, true}
		}
	case rest > 0 && rest == u.Cached.N+u.CacheWrite && rest != u.Reasoning:
		u.Prompt.N += rest // Anthropic's counts, under OpenAI's names
	case rest > 0: // xAI's and Gemini's reasoning is only in the total
		u.Output.N += rest
		if !c.reasoning.Known {
			u.Reasoning = rest
		}
	case c.citations.Known: // Perplexity's reasoning and citations are not even in that
		u.Output.N += u.Reasoning + c.citations.N
	case !c.total.Known && u.Reasoning > u.Output.N:
		u.Output.N += u.Reasoning
	}
}
