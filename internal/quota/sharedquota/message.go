package sharedquota

import (
	_ "embed"
	"encoding/json"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/internal/money"
	"github.com/sluice-gateway/sluice/policy"
)

//go:embed exchange.lua
var source string

var script = redis.NewScript(source)

// message is what exchange.lua is given. Amounts are in nanodollars. Those that
// must stay exact are strings, and the rest are rounded above $9m.
type message struct {
	Run    string
	Number int64 // one more than the run's last message
	Now    int64 `json:",omitempty"` // Unix microseconds; without it, Redis's own clock

	// Compare has the whole book sent, added up and sent back. A Whole message
	// does that, and relies on no earlier one.
	Compare, Whole bool

	Requests, Tokens bucketMessage
	Concurrency      int
	Load             loadMessage
	Longest          float64
	UsualTime        float64        // milliseconds
	Budget           *budgetMessage `json:",omitempty"`
	Bids             []bidMessage   `json:",omitempty"`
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
	KeepFor int64   // seconds
	Entries entries `json:",omitempty"`
}

// loadMessage is a [policy.Load], in the order in which exchange.lua stores it.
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

type bidMessage struct {
	Tokens, Cost                           int64
	Change                                 loadMessage
	Again, Covered, Overdraft, Downshifted bool
}

type reply struct {
	Requests, Tokens struct {
		Left  float64 `json:",string"`
		Fills uint64
	}
	Others        loadReply
	OthersLongest float64
	Spent         string
	Rulings       []ruling // one for each bid
	Book          entries
}

type ruling struct {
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

func bidMessageOf(b *policy.Bid) bidMessage {
	return bidMessage{
		Tokens: b.Tokens, Cost: int64(b.Hold.Cost), Change: loadMessageOf(b.Change),
		Again: b.Again, Covered: b.Covered, Overdraft: b.Overdraft, Downshifted: b.Downshifted,
	}
}

func (r *reply) totals(period policy.Period) policy.Totals {
	return policy.Totals{
		Period: period, Requests: policy.Bucket(r.Requests), Tokens: policy.Bucket(r.Tokens),
		Others: r.Others.load(), OthersLongest: r.OthersLongest, Spent: parseAmount(r.Spent),
	}
}
