package redisquota

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/money"
	"github.com/sluice-gateway/sluice/policy"
)

// entries are the fields of the hash that says what a team has spent in one period.
// There are two kinds:
//
//	count LEDGER                           a ledger's latest count; the later one wins
//	tally LEDGER REPRICINGS INTERVAL RUN   what one run of a gateway has charged in an interval; the greater wins
//
// So copies can be merged in any order, any number of times. A count lacks what is
// still in journals, and the tallies lack what Redis has lost, so for each recent
// interval the greater of the two is taken. Older intervals go by the count alone,
// and so do those whose tallies are at old prices.
type entries map[string]string

// RecentFrom returns where the recent intervals start, for a count that is taken now. That is 30 to 45 minutes ago.
func RecentFrom(now time.Time) time.Time {
	return now.Add(-2 * policy.CountInterval).Truncate(policy.CountInterval)
}

// countEntry is the value of a count. Its JSON is a stored format.
type countEntry struct {
	Taken      int64 // Unix milliseconds
	Repricings int64
	RecentFrom int64            // Unix seconds
	Earlier    int64            `json:",string"`
	Recent     map[int64]string `json:",omitempty"`
}

// unknownPricing stands for a ledger's repricings until it has been counted.
const unknownPricing = -1

// spending is a gateway's copy of a team's entries. An emptied Redis is filled again from it.
type spending struct {
	ledger, run string
	period      calendar.Period

	inRedis    entries // as Redis last sent them
	count      string  // this gateway's latest countEntry
	repricings int64
	tallies    map[int64]money.USD // what this run has charged, by the start of the interval
}

// setPeriod starts afresh if the budget's period has changed.
func (s *spending) setPeriod(period calendar.Period) {
	if s.tallies == nil || !period.Equal(s.period) {
		*s = spending{ledger: s.ledger, run: s.run, period: period, repricings: unknownPricing, tallies: map[int64]money.USD{}}
	}
}

func (s *spending) countField() string { return "count " + s.ledger }

func (s *spending) charge(arrival time.Time, cost money.USD) {
	s.tallies[arrival.Truncate(policy.CountInterval).Unix()] += cost
}

func (s *spending) recount(c *policy.Count) {
	entry := countEntry{
		Taken: c.Taken.UnixMilli(), Repricings: c.Repricings, RecentFrom: c.RecentFrom.Unix(),
		Earlier: int64(c.Spent), Recent: map[int64]string{},
	}
	for interval, cost := range c.Recent {
		entry.Earlier -= int64(cost)
		entry.Recent[interval] = formatAmount(cost)
	}
	encoded, _ := json.Marshal(entry) // it has only numbers and strings
	repriced := s.repricings != unknownPricing && s.repricings != c.Repricings
	maps.DeleteFunc(s.tallies, func(interval int64, _ money.USD) bool { return repriced || interval < entry.RecentFrom })
	s.count, s.repricings = string(encoded), c.Repricings
}

// update keeps Redis's entries. A gateway that can't read its ledger learns from them which prices are in force.
func (s *spending) update(inRedis entries) {
	s.inRedis = inRedis
	var latest countEntry
	if s.repricings == unknownPricing && json.Unmarshal([]byte(inRedis[s.countField()]), &latest) == nil {
		s.repricings = latest.Repricings
	}
}

// own returns this run's tallies.
func (s *spending) own() entries {
	own := entries{}
	for interval, cost := range s.tallies {
		own[fmt.Sprintf("tally %s %d %d %s", s.ledger, s.repricings, interval, s.run)] = formatAmount(cost)
	}
	return own
}

// all returns every entry that the gateway knows.
func (s *spending) all() entries {
	all := entries{}
	maps.Copy(all, s.inRedis)
	maps.Copy(all, s.own())
	if field := s.countField(); takenAt(s.count) > takenAt(all[field]) {
		all[field] = s.count
	}
	return all
}

func takenAt(encoded string) int64 {
	var c countEntry
	_ = json.Unmarshal([]byte(encoded), &c) // a missing count is older than any other
	return c.Taken
}

func formatAmount(amount money.USD) string { return strconv.FormatInt(int64(amount), 10) }

func parseAmount(digits string) money.USD {
	amount, _ := strconv.ParseInt(digits, 10, 64) // a missing amount is 0
	return money.USD(amount)
}

// LedgerID returns the name that tells the ledger in a data directory from other gateways'
// ledgers, and makes one up if there is none. If it can't save that, it returns it with the error.
func LedgerID(dataDir string) (string, error) {
	path := filepath.Join(dataDir, "ledger.id")
	text, _ := os.ReadFile(path) // if this fails, writing will show what is wrong
	if words := strings.Fields(string(text)); len(words) == 1 {
		return words[0], nil
	}
	id := rand.Text()[:12]
	if err := os.WriteFile(path, []byte(id+"\n"), 0o600); err != nil {
		return id, fmt.Errorf("name the ledger: %w", err)
	}
	return id, nil
}
