package gateway

import (
	"cmp"
	"math"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	// assumedContext stands for the context length of a backend that states none.
	assumedContext = 128 << 10
	// These bound what a chat template adds to a prompt.
	templateTokens, tokensPerTurn = 64, 8
	// Most providers scale a picture down to scaledPicture tokens. Open models such as Qwen-VL go up to fullPicture.
	scaledPicture, fullPicture = 4 * meter.TokensPerMedia, 16 << 10
	// tokensPerFileByte allows for a file's compressed text, and for a picture of each of its pages.
	tokensPerFileByte = 4
	// longestHostedCap is the most output that nearly every provider's model takes as a limit.
	longestHostedCap = 16 << 10
)

// poolTraits is what a hold depends on, over all the replicas that could serve a request.
type poolTraits struct {
	// The context lengths. Longest is 0 if a replica does not say, and shortest if none does.
	longest, shortest int64
	hosted            bool
}

func (x *exchange) poolTraits() (traits poolTraits) {
	unknown := false
	x.g.dispatcher.any(x.model.pool, func(m *member) bool {
		context := int64(m.contextLocked())
		if unknown = unknown || context == 0; context > 0 {
			traits.longest, traits.shortest = max(traits.longest, context), min(cmp.Or(traits.shortest, context), context)
		}
		traits.hosted = traits.hosted || m.kind.Hosted
		return false
	})
	if unknown {
		traits.longest = 0
	}
	return traits
}

// need describes what the request may use on the model that it is prepared for.
func (x *exchange) need() policy.Need {
	request, budget, pool := &x.draft.request, x.caller.Team.Budget, x.poolTraits()
	strict, estimate := budget != nil && budget.Strict, x.estimatePrompt()
	perPicture := x.boundPicture(pool)
	mostPrompt := boundPrompt(request, &x.prompt, pool.longest, perPicture)
	if strict && x.prompt.Media > 0 {
		mostPrompt = max(mostPrompt, cmp.Or(pool.longest, assumedContext)) // nothing else is sure to bound media
	}
	if x.hold.pictures = 0; x.prompt.Media > 0 && !request.Prompt.HasLongMedia() && !request.Continues() {
		x.hold.pictures = x.prompt.Media
	}
	n := policy.Need{
		Prompt:  policy.Amount{Tokens: estimate},
		Choices: request.Sequences(), MaxOutput: boundOutput(request, pool.longest),
		// Providers bill for reasoning that they do not stream, and engines hold a tool call back until it is whole.
		Watched: request.Stream && !pool.hosted && !request.MayReasonUnseen() && len(request.Prompt.Tools) == 0 &&
			!x.model.pool.hidesOutput.Load(),
	}
	if request.API.Converses() && !pool.hosted {
		n.Context = pool.longest
	}
	if x.caller.Team.Limits.TokensPerMinute > 0 {
		n.Margin = max(min(densePrompt(request, &x.prompt), mostPrompt)-estimate, 0)
		n.Prompt.Tokens += n.Margin
	}
	if x.optedOut(headerDegrade) {
		n.Watched = false // it would rather wait than be cut short
	} else if least, ok := request.LeastCap(); ok && !x.hold.capRefused {
		// The bound would leave no room in a small context. If this is too low, the engine refuses and the cap is withdrawn.
		generousPrompt := mostPrompt
		if mostPrompt > pool.shortest/2 && x.prompt.Media == 0 {
			generousPrompt = min(mostPrompt, estimate+estimate/4+templateTokens)
		}
		n.MinCap, n.MaxCap = least, longestCap(request, pool, generousPrompt)
	}
	if budget != nil {
		n.Strict = strict
		n.Downshifted = budget.WhenSpent == config.SpentDownshift && x.model != x.asked && !x.costsMore(x.model)
		x.hold.pricing = pricing{
			price: x.model.Price.For("", x.record.Time),
			audio: x.prompt.Media > 0 && request.Prompt.HasLongMedia(),
		}
		if price := x.model.Price; price != nil && (pool.hosted || len(request.Value(wire.FieldServiceTier)) > 0) {
			x.hold.pricing.tiers = price.ServiceTiers // a provider's account can have a dearer one as its default
		}
		x.hold.pricing.apply(&n, mostPrompt)
	}
	return n
}

// densePrompt returns a prompt's tokens if each of its dense characters is one.
func densePrompt(request *wire.Request, prompt *usage.Prompt) int64 {
	const bytesPerToken = 4
	dense := request.Prompt.DenseCharacters()
	return int64(dense + (prompt.Bytes-dense)/bytesPerToken)
}

// boundPicture returns the tokens to hold for each of the prompt's pictures.
func (x *exchange) boundPicture(pool poolTraits) int64 {
	if x.prompt.Media == 0 {
		return 0
	}
	largest := x.estimator().LargestPicture()
	if pool.hosted && largest > 0 {
		return max(largest, scaledPicture)
	}
	return max(largest, fullPicture)
}

// notePictures learns from a settled request how many tokens its team's pictures take.
func (x *exchange) notePictures() {
	if r, pictures := &x.record, x.hold.pictures; pictures > 0 && r.UsageSource == meter.Reported {
		estimator := x.estimator()
		estimator.LearnPicture((r.Tokens.Prompt - estimator.Prompt(x.prompt.Bytes, 0)) / int64(pictures))
	}
}

// boundPrompt returns the most tokens that a prompt can be charged for.
func boundPrompt(request *wire.Request, prompt *usage.Prompt, context, perPicture int64) int64 {
	texts := int64(1)
	if !request.API.Converses() {
		texts = int64(request.Prompt.Texts())
	}
	// No token is shorter than a byte. A schema for the answer may be put in the prompt too.
	bytes := prompt.Bytes
	if prompt.Media == 0 {
		bytes = max(bytes, request.Size())
	}
	most := int64(bytes+len(request.Prompt.Messages)*tokensPerTurn+templateTokens) + texts*tokensPerTurn
	if request.API == wire.Rerank {
		most += (texts - 1) * int64(len(request.Value(wire.FieldQuery))) // it is read with each document
	}
	most += prompt.StoredContext
	full := cmp.Or(context, assumedContext)
	if prompt.Media > 0 {
		files, size, sized := request.Prompt.LongMedia()
		most += int64(prompt.Media-files)*perPicture + int64(files)*scaledPicture
		if bySize := most + int64(size)*tokensPerFileByte; sized && bySize < full {
			most = bySize
		} else {
			most = max(most, full)
		}
	}
	if request.Continues() && prompt.StoredContext == 0 {
		most = max(most, full)
	}
	if context > 0 {
		most = min(most, texts*context)
	}
	return most
}

// boundOutput returns the most tokens that one choice can have.
func boundOutput(request *wire.Request, context int64) int64 {
	const longestAnswer = 1 << 20
	if limit := request.MostOutput(); limit > 0 && limit <= cmp.Or(context, longestAnswer) {
		return limit
	}
	return cmp.Or(context, assumedContext)
}

// longestCap returns the highest limit on output that an engine takes beside a prompt of so many tokens.
func longestCap(request *wire.Request, pool poolTraits, prompt int64) int64 {
	if request.MaxTokens > 0 {
		return request.MaxTokens
	}
	longest := int64(math.MaxInt64)
	if pool.hosted {
		longest = longestHostedCap
	}
	if pool.shortest > 0 {
		longest = min(longest, max(pool.shortest-prompt, 0))
	}
	return longest
}

// pricing is the prices at which a request could be billed.
type pricing struct {
	price *meter.Price // nil if the model has none
	tiers map[string]*meter.Price
	audio bool // the prompt may have some
}

// apply sets the costs of a request whose prompt has so many tokens at most.
func (p *pricing) apply(n *policy.Need, mostPrompt int64) {
	if p.price == nil {
		return
	}
	input, output := p.dearestRates(p.price, mostPrompt)
	for _, tier := range p.tiers {
		tierInput, tierOutput := p.dearestRates(tier, mostPrompt)
		input, output = max(input, tierInput), max(output, tierOutput)
	}
	_, likely := p.price.Charge(meter.Tokens{Prompt: n.Prompt.Tokens - n.Margin})
	n.Prompt.Cost = meter.Line{Tokens: mostPrompt, Rate: input}.Amount()
	n.LikelyCost, n.TokenCost = min(likely.Total(), n.Prompt.Cost), float64(output)/1e6
	n.PromptTokenCost = float64(input) / 1e6
}

// dearestRates returns the most that a price charges for a million tokens of a prompt, and of its answer.
func (p *pricing) dearestRates(price *meter.Price, prompt int64) (input, output meter.Rate) {
	r, _ := price.Charge(meter.Tokens{Prompt: prompt})
	if input = max(r.Input, r.CacheWrite, r.CacheWrite1h); p.audio {
		input = max(input, r.AudioInput.Value)
	}
	return input, max(r.Output, r.Reasoning.Value, r.AudioOutput.Value)
}
