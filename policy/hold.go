package policy

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/money"
)

// Amount is a part of a team's tokens a minute and of its budget.
type Amount struct {
	Tokens int64
	Cost   money.USD
}

func (a Amount) plus(b Amount) Amount  { return Amount{a.Tokens + b.Tokens, a.Cost + b.Cost} }
func (a Amount) minus(b Amount) Amount { return Amount{a.Tokens - b.Tokens, a.Cost - b.Cost} }
func (a Amount) atLeastZero() Amount   { return Amount{max(a.Tokens, 0), max(a.Cost, 0)} }

func (a Amount) dividedBy(parts int) Amount {
	return Amount{a.Tokens / int64(parts), a.Cost / money.USD(parts)}
}

// Hold is the budget and tokens that are set aside for a request until it is settled.
type Hold struct {
	ID      string    // the request's id
	Expires time.Time // when the hold lapses, unless it is renewed

	// Amount is the most that the request will use without asking again.
	Amount Amount
	// Slack is the part of Amount that the request is unlikely to use.
	Slack Amount
	// Growth is what a stream may soon ask for on top of Amount. New requests leave it free.
	Growth Amount

	// Overdraft lets the request run to its end, whatever that takes. Only one
	// of a team's requests can have it at a time.
	Overdraft bool
	// Downshifted says that the request goes to a cheaper model, so it may spend up to the budget's ceiling.
	Downshifted bool

	// Output is the tokens of output that Amount pays for, over all choices.
	Output int64
	// Cap is the most tokens that the engine may make for each choice. It is 0 if there is no cap.
	Cap int64
	// Ample says that Amount is the worst case, and too small to be worth reducing later.
	Ample bool

	// StoreWait is how long the request has already waited for a shared store.
	StoreWait time.Duration
}

// Load is the sum of the holds of a team's open requests.
type Load struct {
	Open, Overdrafts int
	// Held is the money that they hold. Their tokens have already left the rate limit's bucket.
	Held          money.USD
	Slack, Growth Amount
}

func (l Load) plus(m Load) Load {
	return Load{l.Open + m.Open, l.Overdrafts + m.Overdrafts, l.Held + m.Held, l.Slack.plus(m.Slack), l.Growth.plus(m.Growth)}
}

func (l Load) minus(m Load) Load {
	return Load{l.Open - m.Open, l.Overdrafts - m.Overdrafts, l.Held - m.Held, l.Slack.minus(m.Slack), l.Growth.minus(m.Growth)}
}

// HoldChange is the difference between a new hold and the one that its request
// already has, if any. An account judges a hold by this difference.
type HoldChange struct {
	Hold
	// Replaces says that the request already has a hold, and so has been counted as a request.
	Replaces bool
	// Covered says that the old hold allows all that the new one does, so the new one can't be refused.
	Covered bool
	// MoreTokens is what has to be taken from the bucket of tokens.
	MoreTokens int64
	// MoreLoad is added to the account's load. Its parts can be negative.
	MoreLoad Load
}

// lateSettling is how long after it has expired a hold can still be settled.
const lateSettling = 24 * time.Hour

// holdEntry is what an account remembers of a hold. It is small enough for a
// map to store it without allocating.
type holdEntry struct {
	taken, expires  time.Time
	request, tokens debit
	cost            money.USD
	slack, growth   Amount

	open                   bool // false once it has expired
	overdraft, downshifted bool
}

func (e *holdEntry) load() Load {
	if !e.open {
		return Load{}
	}
	l := Load{Open: 1, Held: e.cost, Slack: e.slack, Growth: e.growth}
	if e.overdraft {
		l.Overdrafts = 1
	}
	return l
}

// changedTo returns the entry as it is once h is granted. It leaves the debits as they were.
func (e holdEntry) changedTo(h *Hold) holdEntry {
	e.expires, e.cost, e.slack, e.growth = h.Expires, h.Amount.Cost, h.Slack, h.Growth
	e.open, e.overdraft, e.downshifted = true, h.Overdraft, h.Downshifted
	return e
}

// holdTable has an account's holds by request id, and keeps their sum.
type holdTable struct {
	byID      map[string]holdEntry
	load      Load      // the sum of the holds that have not expired
	nextSweep time.Time // no hold expires before this
}

func (t *holdTable) change(h *Hold) HoldChange {
	old, replaces := t.byID[h.ID]
	next := old.changedTo(h)
	c := HoldChange{
		Hold: *h, Replaces: replaces,
		MoreTokens: max(h.Amount.Tokens-old.tokens.amount, 0), MoreLoad: next.load().minus(old.load()),
	}
	if old.open && (h.Downshifted || !old.downshifted) {
		c.Covered = h.Overdraft && old.overdraft || !h.Overdraft && c.MoreTokens == 0 && c.MoreLoad.Held <= 0
	}
	return c
}

// grant stores a hold. Its debits are dated by the buckets' fills.
func (t *holdTable) grant(now time.Time, c *HoldChange, fills Fills) {
	e, replaces := t.byID[c.ID]
	if !replaces {
		e = holdEntry{taken: now, request: debit{1, fills.Requests}}
	}
	if c.MoreTokens > 0 {
		e.tokens = debit{e.tokens.amount + c.MoreTokens, fills.Tokens}
	}
	t.put(c.ID, e.changedTo(&c.Hold))
}

func (t *holdTable) renew(id string, expires time.Time) {
	if e, ok := t.byID[id]; ok {
		e.open, e.expires = true, expires
		t.put(id, e)
	}
}

func (t *holdTable) put(id string, e holdEntry) {
	old := t.byID[id]
	t.load = t.load.minus(old.load()).plus(e.load())
	if t.byID == nil {
		t.byID = map[string]holdEntry{}
	}
	t.byID[id] = e
	if e.expires.Before(t.nextSweep) {
		t.nextSweep = e.expires
	}
}

func (t *holdTable) remove(id string) (e holdEntry, ok bool) {
	if e, ok = t.byID[id]; ok {
		delete(t.byID, id)
		t.load = t.load.minus(e.load())
	}
	return e, ok
}

// sweep frees the holds that have expired. It remembers them for a while,
// because a request may only be slow, and its cost would still be real.
func (t *holdTable) sweep(now time.Time) {
	t.nextSweep = now.Add(lateSettling)
	for id, e := range t.byID {
		if e.open && !now.Before(e.expires) {
			t.load = t.load.minus(e.load())
			e = holdEntry{taken: e.taken, expires: e.expires.Add(lateSettling), request: e.request, tokens: e.tokens}
			t.byID[id] = e
		}
		if !now.Before(e.expires) {
			delete(t.byID, id)
		} else if e.expires.Before(t.nextSweep) {
			t.nextSweep = e.expires
		}
	}
}
