package redisquota

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/policy"
)

var (
	errSlow      = errors.New("no reply within redis.timeout")
	errAbandoned = errors.New("a bug cut the call short")
)

// call is one run of the script for one account. The account's mutex guards it.
type call struct {
	account  *Account
	holds    []*pendingHold
	done     chan struct{} // closed when nobody need wait for the call any longer
	released bool          // done has been closed

	// These are set when it is sent.
	period calendar.Period
	full   bool
	keys   []string
	body   []byte
}

// pendingHold is a hold that waits for its decision.
type pendingHold struct {
	hold          policy.Hold
	change        policy.HoldChange
	sent, decided bool
	decision      policy.Decision
}

func (c *call) release() {
	if !c.released {
		c.released = true
		close(c.done)
	}
}

// nextCallLocked returns the call that will carry all that has happened so far.
func (a *Account) nextCallLocked() *call {
	if a.next == nil && a.sent == nil {
		a.sender.enqueue(a)
	}
	if a.next == nil || a.next.released {
		a.next = &call{account: a, done: make(chan struct{})}
	}
	return a.next
}

// beginCall makes the next call ready to send.
func (a *Account) beginCall() *call {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sent, a.next = a.next, nil
	a.composeLocked(a.sent)
	return a.sent
}

func (a *Account) composeLocked(c *call) {
	now := a.store.clock.Now()
	report := a.local.Report(now)
	a.followPeriodLocked(now)
	a.number++
	m := messageOf(now, &report)
	m.Run, m.Number = a.spending.run, a.number
	m.Full = !a.inSync || !report.Period.Equal(a.sentPeriod)
	m.Merge = a.merge || m.Full
	a.merge, a.sentPeriod = false, report.Period
	if a.store.clock != clock.System {
		m.Now = now.UnixMicro()
	}
	c.period, c.full, c.keys = report.Period, m.Full, []string{a.key}
	if m.Budget != nil {
		c.keys = append(c.keys, fmt.Sprintf("%s:%s:%d-%d", a.key, a.store.ledgers, c.period.Start.Unix(), c.period.End.Unix()))
		if m.Merge {
			m.Budget.Entries = a.spending.all()
		} else if report.Spent > 0 {
			m.Budget.Entries = a.spending.own()
		}
	}
	c.holds = slices.DeleteFunc(c.holds, func(p *pendingHold) bool { return p.decided })
	for _, p := range c.holds {
		p.change, p.sent = a.local.Change(p.hold), true
		m.Holds = append(m.Holds, holdMessageOf(&p.change))
	}
	c.body, _ = json.Marshal(m) // every number is finite
}

// prepareRetry reports whether Redis did nothing because it has forgotten the script
// or the account. If so, it turns the call into a full one, to be sent again.
func (c *call) prepareRetry(err error) bool {
	if c.full || !redis.HasErrorPrefix(err, "NOSCRIPT") && !redis.HasErrorPrefix(err, "FORGOTTEN") {
		return false
	}
	a := c.account
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inSync = false
	a.composeLocked(c)
	return true
}

// finish takes in the script's result, and how long that took to come.
func (c *call) finish(result *redis.Cmd, took time.Duration) {
	var r reply
	text, err := result.Text()
	if err == nil {
		err = json.Unmarshal([]byte(text), &r)
	}
	a := c.account
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.store.clock.Now()
	a.inSync = err == nil
	if a.inSync {
		a.takeReplyLocked(now, c, &r, took)
	} else {
		a.goAloneLocked(now, err)
	}
	c.release()
	a.endCallLocked()
}

// abandonCall fails the call that is under way, after a panic.
func (a *Account) abandonCall() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inSync = false
	a.goAloneLocked(a.store.clock.Now(), errAbandoned)
	a.endCallLocked()
}

func (a *Account) endCallLocked() {
	a.sent = nil
	if a.next != nil {
		a.sender.enqueue(a)
	}
}

func (a *Account) takeReplyLocked(now time.Time, c *call, r *reply, took time.Duration) {
	if r.Spending != nil && c.period.Equal(a.spending.period) {
		a.spending.update(r.Spending)
	}
	if a.local.Alone() && !a.rejoinLocked(now, took) {
		return
	}
	a.local.Update(now, r.totals(c.period))
	for i, p := range c.holds {
		if !p.decided && r.Decisions[i].Cause == policy.Granted {
			a.local.Grant(now, &p.change, policy.Fills{Requests: r.Requests.Fills, Tokens: r.Tokens.Fills})
		}
	}
	state := a.local.State(now)
	for i, p := range c.holds {
		if !p.decided {
			p.decided, p.decision = true, r.Decisions[i].decision(now, c.period, state)
		}
	}
}

// rejoinLocked ends the time alone, if Redis's reply came quickly enough.
func (a *Account) rejoinLocked(now time.Time, took time.Duration) (rejoined bool) {
	// What was spent meanwhile may be in a count already, so it must not be added to
	// Redis's running total. A full message has it counted only through the entries.
	a.inSync = false
	if took <= a.store.link.Settings.Timeout {
		a.local.Rejoin(now)
		a.store.noteRejoined()
		a.nextCallLocked()
		return true
	}
	// A busy gateway reads some replies late, so it gives up only on a Redis that stays slow.
	if time.Since(a.aloneSince) < heartbeatEvery {
		a.nextCallLocked()
	} else {
		a.local.GiveUpOnStore()
	}
	return false
}
