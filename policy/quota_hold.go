package policy

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/money"
)

// lateSettling is how long after it has expired a hold can still be charged.
const lateSettling = 24 * time.Hour

// hold is small enough for a map to keep it without allocating.
type hold struct {
	taken, expires  time.Time
	request, tokens debit
	cost            money.USD
	slack, growth   Amount

	open                   bool // false once it has expired
	overdraft, downshifted bool
}

func (h *hold) load() Load {
	if !h.open {
		return Load{}
	}
	l := Load{Open: 1, Held: h.cost, Slack: h.slack, Growth: h.growth}
	if h.overdraft {
		l.Overdrafts = 1
	}
	return l
}

// changedTo returns the hold as it is once the claim has been granted, debits aside.
func (h hold) changedTo(c *Claim) hold {
	h.expires, h.cost, h.slack, h.growth = c.Expires, c.Hold.Cost, c.Slack, c.Growth
	h.open, h.overdraft, h.downshifted = true, c.Overdraft, c.Downshifted
	return h
}

// Bid is a claim as it is judged: by what it adds to the hold that its request has.
type Bid struct {
	Claim
	// Again says that the request has a hold, and so counts among the requests already.
	Again bool
	// Covered says that the hold allows all that is asked for, so it can't be refused.
	Covered bool
	Tokens  int64 // to take from the bucket
	Change  Load
}

func (a *Account) bidLocked(c *Claim) Bid {
	h, again := a.holds[c.ID]
	next := h.changedTo(c)
	b := Bid{Claim: *c, Again: again, Tokens: max(c.Hold.Tokens-h.tokens.amount, 0), Change: next.load().minus(h.load())}
	if h.open && (c.Downshifted || !h.downshifted) {
		b.Covered = c.Overdraft && h.overdraft || !c.Overdraft && b.Tokens == 0 && b.Change.Held <= 0
	}
	return b
}

// grantLocked gives a bid its hold. Its debits are from buckets that had been full so many times.
func (a *Account) grantLocked(now time.Time, b *Bid, from Fills) {
	h, again := a.holds[b.ID]
	if !again {
		h = hold{taken: now, request: debit{1, from.Requests}}
	}
	if b.Tokens > 0 {
		h.tokens = debit{h.tokens.amount + b.Tokens, from.Tokens}
	}
	a.keepLocked(b.ID, h.changedTo(&b.Claim))
}

func (a *Account) keepLocked(id string, h hold) {
	old := a.holds[id]
	a.load = a.load.minus(old.load()).plus(h.load())
	if a.holds == nil {
		a.holds = map[string]hold{}
	}
	a.holds[id] = h
	if h.expires.Before(a.nextSweep) {
		a.nextSweep = h.expires
	}
}

// sweepLocked frees what orphans hold. It remembers them for a while, since one
// may only be slow, and its cost would be real.
func (a *Account) sweepLocked(now time.Time) {
	a.nextSweep = now.Add(lateSettling)
	for id, h := range a.holds {
		if h.open && !now.Before(h.expires) {
			a.load = a.load.minus(h.load())
			h = hold{taken: h.taken, expires: h.expires.Add(lateSettling), request: h.request, tokens: h.tokens}
			a.holds[id] = h
		}
		if !now.Before(h.expires) {
			delete(a.holds, id)
		} else if h.expires.Before(a.nextSweep) {
			a.nextSweep = h.expires
		}
	}
}
