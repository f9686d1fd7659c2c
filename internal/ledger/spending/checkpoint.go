// Package spending keeps what teams have spent in the data directory, so that
// budgets hold when a gateway starts without its ledger, or with a ledger that has
// been restored from an older backup.
//
// It writes a checkpoint of the ledger's sums together with a position in the journal,
// and has the journal keep everything after that position. So the checkpoint and the
// rest of the journal count each of the gateway's records exactly once.
package spending

import (
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

// detailedFor is how far back a checkpoint keeps each bucket apart, for gateways that pool their counts.
const detailedFor = time.Hour

var checkpointFile = datadir.StateFile[checkpoint]{Name: datadir.SpendingFile}

// Alert is how far the alerts of a team's budget have got. Its JSON is a stored format.
type Alert struct {
	Period calendar.Period `json:"period"`
	USD    meter.USD       `json:"usd"`
	Share  float64         `json:"share"` // the highest that has been alerted
}

// Alerts has each team's Alert, so that a restart repeats none. A checkpoint has a copy.
var Alerts = kv.NewTable[Alert]("budget_alert")

// checkpoint is what the ledger said that teams had spent, when it had the
// journal up to a position and no further. Its JSON is a stored format.
type checkpoint struct {
	Taken      time.Time        `json:"taken"`
	Journal    journal.Position `json:"journal"`
	Repricings int64            `json:"repricings"`
	Alerted    map[string]Alert `json:"alerted"`
	// Starts divide time into intervals. They are the starts of the month, the week, the day and the latest buckets.
	Starts []time.Time `json:"starts"`
	Spent  []spend     `json:"spent"`
	// Lost was spent too, but the ledger no longer has it.
	Lost []spend `json:"lost,omitempty"`
}

// spend is what one team spent in one interval.
type spend struct {
	Start time.Time `json:"start"`
	Team  string    `json:"team"`
	Cost  meter.USD `json:"cost_usd"`
}

func (s spend) group() rollup.Group {
	return rollup.Group{Start: s.Start, Labels: meter.Labels{meter.DimTeam: s.Team}, Sums: rollup.Sums{Cost: s.Cost}}
}

// spendKey identifies a spend in a map.
type spendKey struct {
	team  string
	start int64
}

// intervalStarts returns the Starts of a checkpoint that is taken now.
func intervalStarts(now time.Time) (starts []time.Time) {
	for _, bounds := range []func(time.Time) (start, end time.Time){calendar.Month, calendar.Week, calendar.Day} {
		start, _ := bounds(now)
		starts = append(starts, start.UTC())
	}
	for t := rollup.BucketStart(sqldb.Nanos(now.Add(-detailedFor))); t <= sqldb.Nanos(now); t += rollup.BucketWidth {
		starts = append(starts, time.Unix(0, t).UTC())
	}
	slices.SortFunc(starts, time.Time.Compare)
	return slices.CompactFunc(starts, time.Time.Equal)
}

// intervalOf returns the interval that holds t. From the last start on, each is one bucket.
func (c *checkpoint) intervalOf(t time.Time) (start, end time.Time) {
	if next := slices.IndexFunc(c.Starts, t.Before); next > 0 {
		return c.Starts[next-1], c.Starts[next]
	}
	start = time.Unix(0, rollup.BucketStart(sqldb.Nanos(t)))
	return start, start.Add(time.Duration(rollup.BucketWidth))
}

func within(period calendar.Period, t time.Time) bool {
	return !t.Before(period.Start) && t.Before(period.End)
}
