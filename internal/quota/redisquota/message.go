package redisquota

import (
	_ "embed"
	"encoding/json"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/money"
	"github.com/sluice-gateway/sluice/policy"
)

//go:embed account.lua
var source string

var script = redis.NewScript(source)

// message is what account.lua is given. Money is in nanodollars. Amounts that must
// stay exact are strings, since Lua's numbers round those above $9m.
type message struct {
	Run    string
	Number int64 // one more than the run's last message
	Now    int64 `json:",omitempty"` // Unix microseconds; if it is 0, the script uses Redis's TIME

	// Merge says that the message has all of the gateway's entries of spending.
	// Redis merges them with its own, adds them up and sends them back.
	Merge bool
	// Full says that the message relies on no earlier one. It implies Merge.
	Full bool

	Requests, Tokens bucketMessage
	Concurrency      int
	Load             loadMessage
	Longest          float64
	UsualTime        float64        // milliseconds
	Budget           *budgetMessage `json:",omitempty"`
	Holds            []holdMessage  `json:",omitempty"`
}

type bucketMessage struct {
	Limit       int
	Left        float64
	Corrections []policy.Correction `json:",omitempty"`
}

type budgetMessage struct {
	USD     int64   `json:",string"`
	Spent   int64   `json:",string"` // since the last message
	Ceiling int64   `json:",string"`
	KeepFor int64   // seconds until the key expires
	Entries entries `json:",omitempty"`
}

// loadMessage is a [policy.Load], in the order in which account.lua stores it.
type loadMessage [7]float64

func loadMessageOf(l policy.Load) loadMessage {
	return loadMessage{
		float64(l.Open), float64(l.Held), float64(l.Overdrafts),
		float64(l.Slack.Tokens), float64(l.Slack.Cost), float64(l.Growth.Tokens), float64(l.Growth.Cost),
	}
}

// loadReply is a loadMessage as text, since Redis rounds the numbers that it encodes.
type loadReply [len(loadMessage{})]json.Number

func (r *loadReply) load() policy.Load {
	number := func(i int) int64 {
		n, _ := r[i].Float64() // the script has formatted it
		return int64(min(n, math.MaxInt64/4))
	}
	return policy.Load{
		Open: int(number(0)), Held: money.USD(number(1)), Overdrafts: int(number(2)),
		Slack:  policy.Amount{Tokens: number(3), Cost: money.USD(number(4))},
		Growth: policy.Amount{Tokens: number(5), Cost: money.USD(number(6))},
	}
}

// holdMessage is a [policy.HoldChange].
type holdMessage struct {
	Tokens, Cost                              int64
	MoreLoad                                  loadMessage
	Replaces, Covered, Overdraft, Downshifted bool
}

type reply struct {
	Requests, Tokens struct {
		Left  float64 `json:",string"`
		Fills uint64
	}
	Others        loadReply
	OthersLongest float64
	Spent         string
	Decisions     []decisionReply // one for each hold
	Spending      entries         // only in reply to Merge
}

type decisionReply struct {
	Cause policy.Cause
	Wait  float64 // milliseconds
}

func messageOf(now time.Time, r *policy.Report) message {
	m := message{
		Requests:    bucketMessage{r.Limits.RequestsPerMinute, r.RequestsLeft, r.Requests},
		Tokens:      bucketMessage{r.Limits.TokensPerMinute, r.TokensLeft, r.Tokens},
		Concurrency: r.Limits.Concurrency, Load: loadMessageOf(r.Load), Longest: r.Longest,
		UsualTime: float64(r.UsualTime) / float64(time.Millisecond),
	}
	if r.Terms != nil {
		keepFor := r.Period.End.Sub(now) + time.Hour
		m.Budget = &budgetMessage{
			USD: int64(r.Terms.USD), Ceiling: int64(max(r.Terms.Ceiling, r.Terms.USD)),
			Spent: int64(r.Spent), KeepFor: int64(keepFor.Seconds()),
		}
	}
	return m
}

func holdMessageOf(c *policy.HoldChange) holdMessage {
	return holdMessage{
		Tokens: c.MoreTokens, Cost: int64(c.Amount.Cost), MoreLoad: loadMessageOf(c.MoreLoad),
		Replaces: c.Replaces, Covered: c.Covered, Overdraft: c.Overdraft, Downshifted: c.Downshifted,
	}
}

func (r *reply) totals(period calendar.Period) policy.Totals {
	return policy.Totals{
		Period: period, Requests: policy.BucketLevel(r.Requests), Tokens: policy.BucketLevel(r.Tokens),
		Others: r.Others.load(), OthersLongest: r.OthersLongest, Spent: parseAmount(r.Spent),
	}
}

func (r decisionReply) decision(now time.Time, period calendar.Period, state policy.State) policy.Decision {
	d := policy.Decision{Cause: r.Cause, RetryAfter: time.Duration(r.Wait * float64(time.Millisecond)), State: state}
	if r.Cause == policy.BudgetSpent {
		d.RetryAfter = period.End.Sub(now)
	}
	return d
}
