package gateway

import (
	"cmp"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// longestUsualContext bounds a prompt that no engine has been seen to take, on a
// backend that does not state its context length.
const longestUsualContext = 1 << 20

// teamEstimators has a model's estimator for each team, so that no team's text
// changes another's bills, holds or place in the queue.
type teamEstimators struct{ byName sync.Map }

func (e *teamEstimators) of(team string) *meter.Estimator {
	estimator, ok := e.byName.Load(team)
	if !ok {
		estimator, _ = e.byName.LoadOrStore(team, new(meter.Estimator))
	}
	return estimator.(*meter.Estimator)
}

func (x *exchange) estimator() *meter.Estimator {
	return x.model.pool.estimators.of(x.caller.Team.Name)
}

// promptShape is what an estimate needs of a request besides the size of its messages.
type promptShape struct {
	choices  int64 // answers, over all of its prompts
	texts    int64 // prompts, each with a context of its own
	tokenIDs int64
	// extraBytes is text that the model reads, but that is not in the messages or not only once.
	extraBytes int
	// resentBytes is the instructions and tools of a continued conversation, which its stored context has too.
	resentBytes  int
	conversation string // that the backend keeps, if the request names one
}

func shapeOf(request *wire.Request) promptShape {
	prompt := &request.Prompt
	shape := promptShape{choices: int64(request.N), texts: 1, tokenIDs: int64(prompt.TokenIDs)}
	if !request.API.Converses() {
		shape.texts = int64(prompt.Texts())
		shape.choices *= shape.texts
	}
	switch {
	case request.API == wire.Rerank:
		shape.extraBytes = (prompt.Texts() - 1) * len(request.Value(wire.FieldQuery))
	case request.API == wire.Chat:
		shape.extraBytes = len(request.Value(wire.FieldDocuments))
	case request.Continues():
		shape.resentBytes = len(request.Value(wire.FieldInstructions)) + len(request.Value(wire.FieldTools))
		shape.conversation = request.Conversation()
	}
	return shape
}

// outputIsUnseen reports whether an engine was at work on an answer of which the
// gateway could see nothing. It is then billed by its time.
func (x *exchange) outputIsUnseen() bool {
	return x.api.Generates && !x.record.Stream && x.record.Result != meter.Answered &&
		(x.repliedAfter > 0 || !x.g.dispatcher.stoodStillSince(x.served.replica, x.served.taken))
}

// estimatePrompt returns the tokens of the prompt, with any that the backend had stored.
func (x *exchange) estimatePrompt() int64 {
	p, estimator := &x.prompt, x.estimator()
	tokens := p.tokenIDs
	if tokens == 0 {
		tokens = estimator.Prompt(p.bytes+p.extraBytes, p.media)
	}
	resent := int64(float64(p.resentBytes) * estimator.PromptTokensPerByte())
	return tokens + max(x.prompt.context-resent, 0)
}

// estimateOutput fills in the output of a reply that ended without its count.
func (x *exchange) estimateOutput(t *meter.Tokens) {
	reply, estimator := &x.reply, x.estimator()
	// A running total, if there is one, may be from long before the stream broke.
	counted, began := t.Output, reply.OutputBytes > 0
	switch {
	case x.outputIsUnseen():
		t.Output = x.tokensInTime(x.decodingTime()) * x.prompt.choices
	case reply.TokenEvents > 1 && counted >= int64(reply.TokenEvents): // it has kept up
	case !x.record.Stream:
		t.Output = estimator.Output(reply.OutputBytes, 0) + estimator.HiddenReasoning(x.silence(), false)
	default:
		t.Reasoning = estimator.HiddenReasoning(x.silence(), began)
		t.Output = max(estimator.Output(reply.OutputBytes, reply.TokenEvents), x.hold.cutAt) + t.Reasoning
	}
	t.Output = max(x.withinMaxTokens(t.Output), counted, int64(reply.TokenEvents))
	estimator.SplitOutput(t)
}

// addUncountedChoices completes usage that covers only the first choice of the first prompt.
func (x *exchange) addUncountedChoices(t *meter.Tokens, output int64) {
	t.Output = max(t.Output, x.withinMaxTokens(t.Output+output))
	if x.prompt.texts > 1 {
		t.Prompt = max(t.Prompt, x.estimatePrompt())
	}
}

func (x *exchange) withinMaxTokens(output int64) int64 {
	if limit := x.prompt.maxTokens; limit > 0 && limit <= output/x.prompt.choices {
		return limit * x.prompt.choices
	}
	return output
}

// tokensInTime returns how long one answer grows in so much time, by the pace of
// the team's own answers. Other teams' answers must not change its bill.
func (x *exchange) tokensInTime(took time.Duration) int64 {
	if tokens := x.estimator().Pace.Tokens(took); tokens.Known {
		return tokens.Value
	}
	const usualStep = 20 * time.Millisecond
	return int64(took / usualStep)
}

// decodingTime returns the time that the replica has had for the answer.
func (x *exchange) decodingTime() time.Duration {
	return x.afterPrefill(cmp.Or(x.repliedAfter, x.record.Total))
}

// silence returns the time that the replica had for the answer before any of it was seen.
func (x *exchange) silence() time.Duration {
	if x.timing.Started() {
		return x.afterPrefill(x.timing.First())
	}
	return x.decodingTime()
}

// afterPrefill turns a time since the request's arrival into one since its
// prefill. That is only a forecast, so it takes half of the time at most.
func (x *exchange) afterPrefill(sinceArrival time.Duration) time.Duration {
	took := max(sinceArrival-x.served.taken.Sub(x.record.Time), 0)
	return took - min(x.served.prefill, took/2)
}

// fitContext cuts estimated counts down to what the model can hold.
func (x *exchange) fitContext(t *meter.Tokens, promptIsEstimated bool) {
	p, seen := &x.prompt, int64(x.reply.TokenEvents)
	context := int64(cmp.Or(x.g.dispatcher.contextOf(x.served.member), x.model.ContextLength))
	if context == 0 {
		if x.record.Result == meter.Answered || seen > 0 {
			return
		}
		context = longestUsualContext
	}
	if promptIsEstimated {
		t.Prompt = min(t.Prompt, p.texts*max(context-seen/p.choices, 1))
	}
	if x.record.Result != meter.Answered {
		t.Output = max(min(t.Output, p.choices*(context-t.Prompt/p.texts)), seen)
	}
}

// expectedHits returns how many of a prompt's tokens its replica should have held.
func (x *exchange) expectedHits(prompt int64) int64 {
	stored := min(x.prompt.context, prompt)
	return stored + int64(float64(prompt-stored)*float64(x.served.cached)/float64(max(x.served.tokens, 1)))
}

// estimateWrites fills in the cache writes and the audio of a prompt whose hits are set.
func (x *exchange) estimateWrites(t *meter.Tokens) {
	x.estimator().SplitPrompt(t, x.prompt.media > 0)
	if !x.api.Anthropic || !x.served.kind.Hosted || x.draft == nil {
		return
	}
	// Anthropic writes what the request marks, which is a better guide than other requests are.
	const shortestCached = 1024
	marks := x.draft.request.CacheMarks()
	missesUpTo := func(share float64) int64 {
		if tokens := int64(share * float64(t.Prompt)); tokens >= shortestCached {
			return max(tokens-t.Cached, 0)
		}
		return 0
	}
	t.CacheWrite, t.CacheWrite1h = missesUpTo(marks.Marked), missesUpTo(marks.ForAnHour)
}

// learnUsage teaches the team's estimator from a call whose usage was reported in full.
func (x *exchange) learnUsage() {
	r, p, estimator := &x.record, &x.prompt, x.estimator()
	if p.whole && p.tokenIDs == 0 && r.Tokens.LongestPass == 0 {
		estimator.LearnPrompt(p.bytes+p.extraBytes, r.Tokens.Prompt)
	}
	if !x.api.Generates {
		return
	}
	estimator.Learn(&meter.Finished{
		Tokens: r.Tokens, CacheKnown: r.CacheSource != meter.Unknown, ExpectedCached: x.expectedHits(r.Tokens.Prompt), HasMedia: p.media > 0,
		OutputBytes: x.reply.OutputBytes, TokenEvents: x.reply.TokenEvents, Silence: x.silence(),
		AskedTier: p.sentTier, ServedTier: r.ServiceTier,
	})
	estimator.Pace.Learn(r.Tokens.Output/p.choices, x.decodingTime())
}

// contextOf returns the most tokens that a member takes, or 0 if that is not known.
func (d *dispatcher) contextOf(m *member) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return m.contextLocked()
}
