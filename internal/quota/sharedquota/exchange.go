package sharedquota

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/policy"
)

var errSlow = errors.New("no reply within redis.timeout")

// exchange is one call of the script. An account has one under way at a time,
// and gathers the next meanwhile. The account's mutex guards it.
type exchange struct {
	account  *Account
	pleas    []*plea
	done     chan struct{}
	released bool

	// Set when it is sent.
	period policy.Period
	whole  bool
	keys   []string
	body   []byte
}

// plea is a claim that waits for its verdict.
type plea struct {
	claim         policy.Claim
	bid           policy.Bid
	sent, decided bool
	verdict       policy.Verdict
}

func (e *exchange) release() {
	if !e.released {
		e.released = true
		close(e.done)
	}
}

// nextLocked returns the exchange that will carry all that has happened so far.
func (a *Account) nextLocked() *exchange {
	if a.next == nil && a.sent == nil {
		a.lane.enqueue(a)
	}
	if a.next == nil || a.next.released {
		a.next = &exchange{account: a, done: make(chan struct{})}
	}
	return a.next
}

// begin makes the next exchange ready to send.
func (a *Account) begin() *exchange {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sent, a.next = a.next, nil
	a.composeLocked(a.sent)
	return a.sent
}

func (a *Account) composeLocked(e *exchange) {
	now := a.keeper.now()
	report := a.branch.Report(now)
	a.turnBookLocked(now)
	a.number++
	m := messageOf(now, &report)
	m.Run, m.Number = a.book.run, a.number
	m.Whole = !a.inStep || !report.Period.Equal(a.sentPeriod)
	m.Compare, a.compare, a.sentPeriod = a.compare || m.Whole, false, report.Period
	if a.keeper.Clock != nil {
		m.Now = now.UnixMicro()
	}
	e.period, e.whole, e.keys = report.Period, m.Whole, []string{a.key}
	if m.Budget != nil {
		e.keys = append(e.keys, fmt.Sprintf("%s:%s:%d-%d", a.key, a.keeper.books, e.period.Start.Unix(), e.period.End.Unix()))
		if m.Compare {
			m.Budget.Entries = a.book.all()
		} else if report.Spent > 0 {
			m.Budget.Entries = a.book.own()
		}
	}
	e.pleas = slices.DeleteFunc(e.pleas, func(p *plea) bool { return p.decided })
	for _, p := range e.pleas {
		p.bid, p.sent = a.branch.Bid(p.claim), true
		m.Bids = append(m.Bids, bidMessageOf(&p.bid))
	}
	e.body, _ = json.Marshal(m) // every number is finite
}

// redo makes an exchange whole if Redis has turned it down for having forgotten
// the script or the account, and so has done nothing.
func (e *exchange) redo(err error) bool {
	if e.whole || !redis.HasErrorPrefix(err, "NOSCRIPT") && !redis.HasErrorPrefix(err, "FORGOTTEN") {
		return false
	}
	a := e.account
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inStep = false
	a.composeLocked(e)
	return true
}

// end takes in the script's result, which took so long to come.
func (e *exchange) end(result *redis.Cmd, took time.Duration) {
	var r reply
	text, err := result.Text()
	if err == nil {
		err = json.Unmarshal([]byte(text), &r)
	}
	a := e.account
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.keeper.now()
	if a.inStep = err == nil; a.inStep {
		a.takeReplyLocked(now, e, &r, took)
	} else {
		a.leaveLocked(now, err)
	}
	e.release()
	if a.sent = nil; a.next != nil {
		a.lane.enqueue(a)
	}
}

func (a *Account) takeReplyLocked(now time.Time, e *exchange, r *reply, took time.Duration) {
	if r.Book != nil && e.period.Equal(a.book.period) {
		a.book.hear(r.Book)
	}
	if a.branch.Alone() {
		a.inStep = false // what was spent meanwhile may be in a count already, so it goes only by the book
		if took > a.keeper.link.Settings.Timeout {
			// A busy gateway reads some replies late. Only a Redis that stays slow is given up.
			if time.Since(a.leftAt) < beatEvery {
				a.nextLocked()
			} else {
				a.branch.GiveUp()
			}
			return
		}
		a.branch.Rejoin(now)
		a.keeper.noteRejoined()
		a.nextLocked()
	}
	a.branch.Follow(now, r.totals(e.period))
	for i, p := range e.pleas {
		if !p.decided && r.Rulings[i].Cause == policy.Granted {
			a.branch.Accept(now, &p.bid, policy.Fills{Requests: r.Requests.Fills, Tokens: r.Tokens.Fills})
		}
	}
	standing := a.branch.Standing(now)
	for i, p := range e.pleas {
		if !p.decided {
			p.decided, p.verdict = true, r.Rulings[i].verdict(now, e.period, standing)
		}
	}
}

func (r ruling) verdict(now time.Time, period policy.Period, standing policy.Standing) policy.Verdict {
	v := policy.Verdict{Cause: r.Cause, RetryAfter: time.Duration(r.Wait * float64(time.Millisecond)), Standing: standing}
	if r.Cause == policy.BudgetSpent {
		v.RetryAfter = period.End.Sub(now)
	}
	return v
}
