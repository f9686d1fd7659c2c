package gateway

import (
	"cmp"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	// assumedContext stands for the context length of a backend that states none.
	assumedContext = 128 << 10
	// longAnswer is the likely case of whatever length a request leaves open.
	longAnswer = 4 << 10
	// These bound what a chat template adds to a prompt, and what one image or sound takes.
	templateTokens, tokensPerTurn = 64, 8
	mostTokensPerMedia            = 4 * meter.TokensPerMedia
)

// claim describes what the request may use on the model that it is prepared for.
func (x *exchange) claim() policy.Claim {
	request := &x.draft.request
	c := policy.Claim{ID: x.record.ID, Prompt: int64(x.fingerprint.Tokens()), Choices: choicesOf(request), MaxOutput: x.prompt.maxTokens}
	if x.caller.Team.Budget != nil && x.model.Price != nil {
		worst, likely := boundTokens(request, &x.prompt, x.longestContext())
		c.Worst, c.Likely = dearest(x.model.Price, worst), dearest(x.model.Price, likely)
	}
	return c
}

func choicesOf(request *wire.Request) int64 {
	switch {
	case !request.API.Generates:
		return 0
	case request.API.Converses():
		return int64(request.N)
	}
	return int64(request.N) * int64(request.Prompt.Texts())
}

// longestContext returns the most tokens that any of the model's replicas takes,
// or 0 if one does not say.
func (x *exchange) longestContext() int64 {
	longest := 0
	unknown := x.g.dispatcher.any(x.model.pool, func(m *member) bool {
		longest = max(longest, m.contextLocked())
		return m.contextLocked() == 0
	})
	if unknown {
		return 0
	}
	return int64(longest)
}

// boundTokens returns the most tokens that a request can be charged for, and
// the same with a long answer in place of whatever it leaves open.
func boundTokens(request *wire.Request, prompt *promptFacts, context int64) (worst, likely meter.Tokens) {
	texts := int64(1)
	if !request.API.Converses() {
		texts = int64(request.Prompt.Texts())
	}
	// No token is shorter than a byte.
	own := int64(prompt.bytes+prompt.media*mostTokensPerMedia+len(request.Prompt.Messages)*tokensPerTurn+templateTokens) + texts*tokensPerTurn
	if request.API == wire.Rerank {
		own += (texts - 1) * int64(len(request.Value(wire.FieldQuery))) // it is read with each document
	}
	if context > 0 {
		own = min(own, texts*context)
	}
	worst.Prompt, likely.Prompt = own, own
	window := cmp.Or(context, assumedContext)
	if request.Continues() {
		worst.Prompt = max(own, window)
		likely.Prompt = min(own+longAnswer, worst.Prompt)
	}

	choices := choicesOf(request)
	if limit := prompt.maxTokens; limit > 0 && limit < window {
		worst.Output, likely.Output = choices*limit, choices*limit
	} else {
		worst.Output, likely.Output = choices*window, choices*min(longAnswer, window)
	}
	return worst, likely
}

// dearest prices tokens as misses, written to the cache if that costs more.
func dearest(price *meter.Price, tokens meter.Tokens) meter.USD {
	rates, cost := price.Charge(tokens)
	if max(rates.CacheWrite, rates.CacheWrite1h) > rates.Input {
		tokens.CacheWrite = tokens.Prompt
		if rates.CacheWrite1h > rates.CacheWrite {
			tokens.CacheWrite1h = tokens.Prompt
		}
		_, cost = price.Charge(tokens)
	}
	return cost.Total()
}
