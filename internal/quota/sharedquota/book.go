package sharedquota

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/internal/money"
	"github.com/sluice-gateway/sluice/policy"
)

// RecentFrom returns the time before which a count that is taken now has the last word.
func RecentFrom(now time.Time) time.Time { return now.Add(-2 * policy.Slot).Truncate(policy.Slot) }

// entries are fields of a book, which says what a team has spent in one period:
//
//	count LEDGER                       a ledger's latest count; the later one wins
//	tally LEDGER REPRICINGS SLOT RUN   what one run of a gateway has charged in a slot; the greater wins
//
// So copies can be merged in any order, any number of times. A count lacks what
// is still in journals, and the tallies what Redis has lost, so for each recent
// slot the greater is taken. Older slots, and repriced ones, go by the count.
type entries map[string]string

type count struct {
	Taken      int64 // Unix milliseconds
	Repricings int64
	RecentFrom int64            // Unix seconds
	Earlier    int64            `json:",string"`
	Recent     map[int64]string `json:",omitempty"`
}

// unknownPricing stands for a ledger's repricings until it has been counted.
const unknownPricing = -1

// book is a gateway's copy, from which an emptied Redis is filled again.
type book struct {
	ledger, run string
	period      policy.Period

	heard      entries // as Redis last had them
	count      string  // this gateway's latest
	repricings int64
	tallies    map[int64]money.USD // this run's, by slot
}

// turnTo starts afresh if the period is another.
func (b *book) turnTo(period policy.Period) {
	if b.tallies == nil || !period.Equal(b.period) {
		*b = book{ledger: b.ledger, run: b.run, period: period, repricings: unknownPricing, tallies: map[int64]money.USD{}}
	}
}

func (b *book) charge(arrival time.Time, cost money.USD) {
	b.tallies[arrival.Truncate(policy.Slot).Unix()] += cost
}

func (b *book) recount(c *policy.Count) {
	entry := count{
		Taken: c.Taken.UnixMilli(), Repricings: c.Repricings, RecentFrom: c.RecentFrom.Unix(),
		Earlier: int64(c.Spent), Recent: map[int64]string{},
	}
	for slot, cost := range c.Recent {
		entry.Earlier -= int64(cost)
		entry.Recent[slot] = formatAmount(cost)
	}
	encoded, _ := json.Marshal(entry) // it has only numbers and strings
	repriced := b.repricings != unknownPricing && b.repricings != c.Repricings
	maps.DeleteFunc(b.tallies, func(slot int64, _ money.USD) bool { return repriced || slot < entry.RecentFrom })
	b.count, b.repricings = string(encoded), c.Repricings
}

// hear keeps Redis's copy. A gateway that can't read its ledger learns from it which prices are in force.
func (b *book) hear(all entries) {
	b.heard = all
	var latest count
	if b.repricings == unknownPricing && json.Unmarshal([]byte(all["count "+b.ledger]), &latest) == nil {
		b.repricings = latest.Repricings
	}
}

// own returns what this run has charged.
func (b *book) own() entries {
	own := entries{}
	for slot, cost := range b.tallies {
		own[fmt.Sprintf("tally %s %d %d %s", b.ledger, b.repricings, slot, b.run)] = formatAmount(cost)
	}
	return own
}

// all returns everything that the gateway knows.
func (b *book) all() entries {
	all := entries{}
	maps.Copy(all, b.heard)
	maps.Copy(all, b.own())
	if field := "count " + b.ledger; takenAt(b.count) > takenAt(all[field]) {
		all[field] = b.count
	}
	return all
}

func takenAt(encoded string) int64 {
	var c count
	_ = json.Unmarshal([]byte(encoded), &c) // none is the oldest
	return c.Taken
}

func formatAmount(amount money.USD) string { return strconv.FormatInt(int64(amount), 10) }

func parseAmount(digits string) money.USD {
	amount, _ := strconv.ParseInt(digits, 10, 64) // none is 0
	return money.USD(amount)
}
