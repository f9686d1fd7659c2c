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

// Need is what a request may use. It sizes the request's claims by what its team
// has left, so that holds are upper bounds and yet keep little from other requests:
//
//   - A stream holds a usual answer, and grows its hold as the answer arrives.
//   - An answer that can't be watched holds its worst case, or else takes the
//     overdraft. When many need more than there is, each takes a share and is
//     capped to it.
type Need struct {
	// Prompt has a cautious estimate of the tokens, and the most that they can cost.
	Prompt Amount
	// Margin is the part of those tokens that is caution, and may well come back.
	Margin int64
	// LikelyCost is the cost of the rest.
	LikelyCost money.USD

	// Context is the most tokens that the prompt and one choice can have together, or 0.
	Context int64
	// PromptTokenCost is the most that one token of the prompt costs.
	PromptTokenCost float64

	Choices   int64   // 0 if it generates nothing
	MaxOutput int64   // the most tokens that a choice can have
	TokenCost float64 // of one token of output, in the units of money.USD

	// Watched says that the answer is seen as it is made, and can be stopped.
	Watched bool
	// The caps that the engine would take. MaxCap is 0 if the request must not be capped.
	MinCap, MaxCap int64

	Strict      bool // the worst case is held of the budget, whatever else is
	Downshifted bool
}

// Plan is a claim, and the output that it pays for.
type Plan struct {
	Claim
	Output int64 // tokens, over all choices
	// Cap is the most tokens that the engine may make for each choice, or 0.
	Cap int64
	// Ample says that the hold is the worst case, and too small to be worth tightening.
	Ample bool
}

// Crowd is what a request knows of the others that want room on its team's account.
type Crowd struct {
	Waiting int
	// Share says that there are too many for each to hold its worst case.
	Share bool
}

// unlimited stands for the room under a limit that is not set.
const unlimited = math.MaxInt64 / 4

// free returns what is neither used nor held.
func (n *Need) free(s *Standing) Amount {
	free := Amount{unlimited, s.Budget.free(n.Downshifted)}
	if s.Tokens.Limit > 0 {
		free.Tokens = s.Tokens.Remaining - s.Tokens.Debt
	}
	return free
}

func (n *Need) worst() int64 { return n.Choices * n.MaxOutput }

func (n *Need) costOf(output int64) money.USD {
	const most = 1e18 // the largest budget
	return money.USD(min(math.Ceil(float64(output)*n.TokenCost), most))
}

// amountFor returns what the request uses at most if it makes so much output.
func (n *Need) amountFor(output int64) Amount {
	paidFor := output
	if n.Strict {
		paidFor = max(output, n.worst())
	}
	return Amount{n.Prompt.Tokens + output, n.promptCostBeside(paidFor) + n.costOf(paidFor)}
}

// promptCostBeside returns what to hold for the prompt beside so much output. A longer
// prompt would take the place of output in the context, and so cost less in all.
func (n *Need) promptCostBeside(output int64) money.USD {
	if n.Context == 0 || n.Choices == 0 || n.TokenCost < n.PromptTokenCost {
		return n.Prompt.Cost
	}
	rest := math.Ceil(float64(n.Context-output/n.Choices) * n.PromptTokenCost)
	return max(money.USD(min(rest, float64(n.Prompt.Cost))), n.LikelyCost)
}

// outputFor is the inverse of amountFor, or a little less. It is negative if even the prompt does not fit.
func (n *Need) outputFor(room Amount) int64 {
	output, cost := room.Tokens-n.Prompt.Tokens, room.Cost-n.amountFor(0).Cost
	switch {
	case cost < 0:
		return -1
	case n.Strict || n.TokenCost == 0:
		return output
	}
	return int64(min(float64(output), float64(cost)/n.TokenCost))
}

func (a Amount) over(parts int) Amount {
	return Amount{a.Tokens / int64(parts), a.Cost / money.USD(parts)}
}

func (n *Need) plan(output int64) Plan {
	hold := n.amountFor(output)
	likely := Amount{n.Prompt.Tokens - n.Margin, n.LikelyCost}
	p := Plan{Output: output, Claim: Claim{Hold: hold, Downshifted: n.Downshifted}}
	if more := min(n.worst()-output, longAnswer); n.Watched && more > 0 {
		p.Growth = n.amountFor(output + more).minus(hold)
		likely = likely.plus(Amount{output, n.costOf(output)}) // a stream holds little that it will not use
	}
	p.Slack = hold.minus(likely)
	return p
}

// share returns the output that a request can have and leave as much to each that
// waits. Half of all is kept for the requests that are still to come.
func (n *Need) share(s *Standing, room Amount, waiting int) int64 {
	ofAll, ofRoom := room.plus(s.Slack).over(2*(s.Open+waiting+1)), room.over(waiting+1)
	share := Amount{min(ofAll.Tokens, ofRoom.Tokens), min(ofAll.Cost, ofRoom.Cost)}
	if n.Strict || n.TokenCost == 0 {
		share.Cost = room.Cost // a cap would save nothing
	}
	return n.outputFor(share)
}

// capped plans for so much output from each choice.
func (n *Need) capped(output int64) Plan {
	if output >= n.MaxOutput {
		return n.plan(n.worst())
	}
	p := n.plan(n.Choices * min(output, n.MaxCap))
	p.Cap = min(output, n.MaxCap)
	return p
}

// overdraft holds only what is likely, since nothing bounds the request that has it.
func (n *Need) overdraft(output int64) Plan {
	likely := *n
	likely.Prompt, likely.Margin, likely.Strict = Amount{n.Prompt.Tokens - n.Margin, n.LikelyCost}, 0, false
	p := likely.plan(output)
	p.Overdraft, p.Growth = true, Amount{}
	return p
}

// First returns the claim to make before dispatch. If the request has a hold for
// another model, that is had. When nothing fits it returns a claim for the
// overdraft, and the account's verdict on that says why.
func (n *Need) First(s *Standing, had *Plan, crowd Crowd) Plan {
	free := n.free(s)
	room := free.minus(s.keptForGrowth(free.Cost))
	room = Amount{max(room.Tokens, 0), max(room.Cost, 0)}.plus(had.Hold)
	worst, fits := n.worst(), n.outputFor(room)
	usual := min(worst, n.Choices*int64(math.Round(s.Answers.Usual)))
	if s.Answers.Usual == 0 {
		usual = min(worst, n.Choices*shortAnswer)
	}

	const ample = 64
	if worst <= n.outputFor(room.over(ample)) {
		p := n.plan(worst)
		p.Ample = true
		return p
	}
	if n.Watched {
		if opening := min(worst, max(usual, n.Choices*shortAnswer)); opening <= fits {
			return n.plan(opening)
		}
		return n.overdraft(usual)
	}

	least := n.leastCap(s)
	switch {
	case worst <= fits && (n.Choices == 0 || n.MaxOutput <= least):
		return n.plan(worst)
	case s.Overdrafts == 0 || had.Overdraft:
		return n.overdraft(usual)
	case crowd.Share && n.Choices > 0 && least <= n.MaxCap && n.Choices*least <= fits:
		return n.capped(max(n.share(s, room, crowd.Waiting)/n.Choices, least))
	case worst <= n.outputFor(room.over(2)), worst <= fits && (crowd.Share || had.Output > 0):
		return n.plan(worst)
	}
	return n.overdraft(usual)
}

// leastCap returns the shortest cap that is unlikely to cut an answer: twice the
// team's longest, and a long answer unless that is much of a limit.
func (n *Need) leastCap(s *Standing) int64 {
	generous := float64(longAnswer)
	if s.Tokens.Limit > 0 {
		generous = min(generous, float64(s.Tokens.Limit)/32)
	}
	if s.Budget.Terms != nil && n.TokenCost > 0 && n.MaxOutput > longAnswer {
		generous = min(generous, float64(s.Budget.Terms.USD)/8/n.TokenCost)
	}
	return max(int64(generous), int64(2*s.Answers.Longest), shortAnswer, n.MinCap)
}

// Next returns the claim for a stream that has made so much output, and needs a
// hold for at least so much more. Steps double, and shrink as the room does, so
// that little is held in vain when it runs out.
func (n *Need) Next(s *Standing, had *Plan, made, more int64) Plan {
	least, free := made+max(more, smallestStep), n.free(s)
	var p Plan
	switch {
	case had.Overdraft:
		p = n.overdraft(max(made+made/8, least)) // only so that the others see what it has used
	case least > n.outputFor(Amount{max(free.Tokens, 0), max(free.Cost, 0)}.plus(had.Hold)):
		p = n.overdraft(least)
	default:
		fair := n.outputFor(free.over(2 * max(s.Open, 1)).plus(had.Hold))
		p = n.plan(max(min(2*made, fair, n.worst()), least))
	}
	p.Cap = had.Cap
	return p
}

// Tightened returns the claim for the same output, after the prompt's need has changed.
func (n *Need) Tightened(had *Plan) Plan {
	if had.Overdraft {
		return n.overdraft(had.Output)
	}
	p := n.plan(had.Output)
	p.Cap = had.Cap
	return p
}

// MayStartSoon reports whether a new request that was refused would fit if the
// open ones gave back their slack.
func (n *Need) MayStartSoon(v *Verdict, ahead int) bool {
	switch {
	case v.Cause != BudgetHeld && v.Cause != OverdraftTaken && v.Cause != TooManyTokens:
		return false
	case v.Late:
		return true
	case v.Open == 0:
		// With a shared store, the hold that was in the way may have ended since the verdict.
		return !v.Alone && v.Cause != TooManyTokens
	}
	each := n.Prompt.Tokens - n.Margin + n.Choices*min(n.MaxOutput, max(int64(v.Answers.Usual), 1))
	mayReturn := v.Slack.Tokens
	if v.Answers.Usual < shortAnswer { // streams then open with more than they use
		mayReturn += min(v.Growth.Tokens, int64(v.Open)*shortAnswer)
	}
	return (n.free(&v.Standing).Tokens+mayReturn)/int64(ahead+1) >= each
}

// MayGrowSoon reports whether a stream that was refused has reason to wait. Its
// engine runs on meanwhile, so it does not wait for the last crumbs, nor for a
// bucket to refill.
func (n *Need) MayGrowSoon(v *Verdict) bool {
	const crumbs = 20
	unused := n.free(&v.Standing).plus(v.Slack)
	switch {
	case v.Cause == BudgetSpent:
		return false
	case v.Late:
		return true
	case n.ShortOfMoney(&v.Standing):
		return unused.Cost > v.Budget.Terms.USD/crumbs
	}
	return unused.Tokens > v.Tokens.Limit/crumbs
}

// ShortOfMoney reports whether the budget leaves the request less output than the limit on tokens does.
func (n *Need) ShortOfMoney(s *Standing) bool {
	free := n.free(s)
	return s.Budget.Terms != nil && n.outputFor(Amount{unlimited, free.Cost}) <= n.outputFor(Amount{free.Tokens, unlimited})
}
