package policy

import (
	"math"

	"github.com/sluice-gateway/sluice/internal/money"
)

// Lengths of an answer, in tokens for each choice.
const (
	shortAnswer = 256
	longAnswer  = 4096
	// smallestStep is the least by which a stream's hold grows.
	smallestStep = 16
)

// unlimited stands for what is free under a limit that is not set.
const unlimited = math.MaxInt64 / 4

// Estimate is what a request may use. It works out the request's holds from what
// the team has left, so that they are upper bounds and yet keep little from other requests:
//
//   - While the team has 64 times a request's worst case free, the request holds that.
//   - Otherwise a stream holds a usual answer, and its hold grows as the answer arrives.
//   - An answer that can't be watched takes the overdraft, or holds its worst case.
//     When many want more than there is, each takes a fair part and is capped to it.
type Estimate struct {
	// Prompt has a cautious estimate of the prompt's tokens, and the most that they can cost.
	Prompt Amount
	// Margin is the part of those tokens that is only caution, and is unlikely to be used.
	Margin int64
	// LikelyCost is the cost of the prompt's tokens without the margin.
	LikelyCost money.USD

	// Context is the most tokens that the prompt and one choice can have together, or 0.
	Context int64
	// These are the most that one token costs, in the units of money.USD.
	PromptTokenCost, OutputTokenCost float64

	Choices   int64 // 0 if the request generates nothing
	MaxOutput int64 // the most tokens that a choice can have

	// Watched says that the gateway sees the answer as it is made, and can stop it.
	Watched bool
	// These are the lowest and highest caps that the engine would take. MaxCap is 0 if the request must not be capped.
	MinCap, MaxCap int64

	// Strict has the worst case's cost held, however few tokens are.
	Strict      bool
	Downshifted bool
}

// Contention is what a request knows of the team's other requests that are waiting for a hold.
type Contention struct {
	Waiting int
	// AcceptCap says that there are too many for each to hold its worst case.
	AcceptCap bool
}

// FirstHold returns the hold to ask for before dispatch. Current is the hold that
// the request has for another model, or else is zero. When nothing fits it returns
// a hold with the overdraft, and the account's decision on that says why.
func (e *Estimate) FirstHold(s *State, current *Hold, others Contention) Hold {
	free := e.free(s)
	available := free.minus(s.keptForGrowth(free.Cost)).atLeastZero().plus(current.Amount)
	worst, fits := e.worstOutput(), e.outputFor(available)
	usual := min(worst, e.Choices*int64(math.Round(s.Answers.Usual)))
	if s.Answers.Usual == 0 {
		usual = min(worst, e.Choices*shortAnswer)
	}

	const ample = 64
	if worst <= e.outputFor(available.dividedBy(ample)) {
		h := e.holdFor(worst)
		h.Ample = true
		return h
	}
	if e.Watched {
		if opening := min(worst, max(usual, e.Choices*shortAnswer)); opening <= fits {
			return e.holdFor(opening)
		}
		return e.overdraft(usual)
	}

	lowestCap := e.lowestCap(s)
	switch {
	case worst <= fits && (e.Choices == 0 || e.MaxOutput <= lowestCap):
		return e.holdFor(worst)
	case s.Overdrafts == 0 || current.Overdraft:
		return e.overdraft(usual)
	case others.AcceptCap && e.Choices > 0 && lowestCap <= e.MaxCap && e.Choices*lowestCap <= fits:
		return e.capped(max(e.fairOutput(s, available, others.Waiting)/e.Choices, lowestCap))
	case worst <= e.outputFor(available.dividedBy(2)), worst <= fits && (others.AcceptCap || current.Output > 0):
		return e.holdFor(worst)
	}
	return e.overdraft(usual)
}

// NextHold returns the hold for a stream that has made some output, and needs to
// pay for at least so much more. Steps double, but shrink as the team runs out,
// so that little is held in vain at the end.
func (e *Estimate) NextHold(s *State, current *Hold, made, more int64) Hold {
	least, free := made+max(more, smallestStep), e.free(s)
	var h Hold
	switch {
	case current.Overdraft:
		// The overdraft needs no larger hold. It grows only so that other requests see what it has used.
		h = e.overdraft(max(made+made/8, least))
	case least > e.outputFor(free.atLeastZero().plus(current.Amount)):
		h = e.overdraft(least)
	default:
		fair := e.outputFor(free.dividedBy(2 * max(s.Open, 1)).plus(current.Amount))
		h = e.holdFor(max(min(2*made, fair, e.worstOutput()), least))
	}
	h.Cap = current.Cap
	return h
}

// RevisedHold returns a hold for the same output as the current one, after the estimate of the prompt has changed.
func (e *Estimate) RevisedHold(current *Hold) Hold {
	if current.Overdraft {
		return e.overdraft(current.Output)
	}
	h := e.holdFor(current.Output)
	h.Cap = current.Cap
	return h
}

// MayStartSoon reports whether a new request that was refused would fit if the
// open ones gave back their slack. Ahead is how many requests wait before it.
func (e *Estimate) MayStartSoon(d *Decision, ahead int) bool {
	switch {
	case d.Cause != BudgetHeld && d.Cause != OverdraftTaken && d.Cause != TooManyTokens:
		return false
	case d.StoreLate:
		return true
	case d.Open == 0:
		// With a shared store, the hold that was in the way may have ended since the decision.
		return !d.Alone && d.Cause != TooManyTokens
	}
	each := e.Prompt.Tokens - e.Margin + e.Choices*min(e.MaxOutput, max(int64(d.Answers.Usual), 1))
	mayReturn := d.Slack.Tokens
	if d.Answers.Usual < shortAnswer { // streams then start with a larger hold than they use
		mayReturn += min(d.Growth.Tokens, int64(d.Open)*shortAnswer)
	}
	return (e.free(&d.State).Tokens+mayReturn)/int64(ahead+1) >= each
}

// MayGrowSoon reports whether a stream that was refused a larger hold has reason
// to wait. Its engine runs on meanwhile, so it does not wait for the last
// twentieth of a limit, nor for a bucket to refill.
func (e *Estimate) MayGrowSoon(d *Decision) bool {
	const parts = 20
	unused := e.free(&d.State).plus(d.Slack)
	switch {
	case d.Cause == BudgetSpent:
		return false
	case d.StoreLate:
		return true
	case e.ShortOfMoney(&d.State):
		return unused.Cost > d.Budget.Terms.USD/parts
	}
	return unused.Tokens > d.Tokens.Limit/parts
}

// ShortOfMoney reports whether the budget leaves the request less output than the limit on tokens does.
func (e *Estimate) ShortOfMoney(s *State) bool {
	free := e.free(s)
	return s.Budget.Terms != nil && e.outputFor(Amount{unlimited, free.Cost}) <= e.outputFor(Amount{free.Tokens, unlimited})
}

// free returns what the team has neither used nor held.
func (e *Estimate) free(s *State) Amount {
	free := Amount{unlimited, s.Budget.free(e.Downshifted)}
	if s.Tokens.Limit > 0 {
		free.Tokens = s.Tokens.Remaining - s.Tokens.Debt
	}
	return free
}

func (e *Estimate) worstOutput() int64 { return e.Choices * e.MaxOutput }

func (e *Estimate) likelyPrompt() Amount { return Amount{e.Prompt.Tokens - e.Margin, e.LikelyCost} }

func (e *Estimate) outputCost(output int64) money.USD {
	const largestBudget = 1e18
	return money.USD(min(math.Ceil(float64(output)*e.OutputTokenCost), largestBudget))
}

// amountFor returns the most that the request uses if it makes so much output.
func (e *Estimate) amountFor(output int64) Amount {
	paidFor := output
	if e.Strict {
		paidFor = max(output, e.worstOutput())
	}
	return Amount{e.Prompt.Tokens + output, e.promptCostBeside(paidFor) + e.outputCost(paidFor)}
}

// promptCostBeside returns what to hold for the prompt beside so much output. A longer
// prompt would take the place of output in the context, and so cost less in all.
func (e *Estimate) promptCostBeside(output int64) money.USD {
	if e.Context == 0 || e.Choices == 0 || e.OutputTokenCost < e.PromptTokenCost {
		return e.Prompt.Cost
	}
	rest := math.Ceil(float64(e.Context-output/e.Choices) * e.PromptTokenCost)
	return max(money.USD(min(rest, float64(e.Prompt.Cost))), e.LikelyCost)
}

// outputFor returns the output that an amount pays for. It is the inverse of
// amountFor, or a little less. It is negative if even the prompt does not fit.
func (e *Estimate) outputFor(amount Amount) int64 {
	output, cost := amount.Tokens-e.Prompt.Tokens, amount.Cost-e.amountFor(0).Cost
	switch {
	case cost < 0:
		return -1
	case e.Strict || e.OutputTokenCost == 0:
		return output
	}
	return int64(min(float64(output), float64(cost)/e.OutputTokenCost))
}

// fairOutput returns the output that a request can have and leave as much to each
// that waits. Half of everything is kept for the requests that are still to come.
func (e *Estimate) fairOutput(s *State, available Amount, waiting int) int64 {
	ofAll := available.plus(s.Slack).dividedBy(2 * (s.Open + waiting + 1))
	ofAvailable := available.dividedBy(waiting + 1)
	fair := Amount{min(ofAll.Tokens, ofAvailable.Tokens), min(ofAll.Cost, ofAvailable.Cost)}
	if e.Strict || e.OutputTokenCost == 0 {
		fair.Cost = available.Cost // a cap would save no money
	}
	return e.outputFor(fair)
}

// lowestCap returns the lowest cap that is unlikely to cut an answer. That is twice
// the team's longest answer, and at least a long one unless that is much of a limit.
func (e *Estimate) lowestCap(s *State) int64 {
	generous := float64(longAnswer)
	if s.Tokens.Limit > 0 {
		generous = min(generous, float64(s.Tokens.Limit)/32)
	}
	if s.Budget.Terms != nil && e.OutputTokenCost > 0 && e.MaxOutput > longAnswer {
		generous = min(generous, float64(s.Budget.Terms.USD)/8/e.OutputTokenCost)
	}
	return max(int64(generous), int64(2*s.Answers.Longest), shortAnswer, e.MinCap)
}

// holdFor returns a hold that pays for so much output.
func (e *Estimate) holdFor(output int64) Hold {
	h := Hold{Amount: e.amountFor(output), Output: output, Downshifted: e.Downshifted}
	likely := e.likelyPrompt()
	if more := min(e.worstOutput()-output, longAnswer); e.Watched && more > 0 {
		h.Growth = e.amountFor(output + more).minus(h.Amount)
		likely = likely.plus(Amount{output, e.outputCost(output)}) // a stream holds little that it will not use
	}
	h.Slack = h.Amount.minus(likely)
	return h
}

// capped returns a hold that allows each choice so much output.
func (e *Estimate) capped(output int64) Hold {
	if output >= e.MaxOutput {
		return e.holdFor(e.worstOutput())
	}
	limit := min(output, e.MaxCap)
	h := e.holdFor(e.Choices * limit)
	h.Cap = limit
	return h
}

// overdraft holds only what is likely, since the request that has it is not bound by its hold.
func (e *Estimate) overdraft(output int64) Hold {
	likely := *e
	likely.Prompt, likely.Margin, likely.Strict = e.likelyPrompt(), 0, false
	h := likely.holdFor(output)
	h.Overdraft, h.Growth = true, Amount{}
	return h
}
