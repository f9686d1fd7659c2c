package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	reports "github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

const day = 24 * time.Hour

// filter is the period, team and model that a page's URL selects.
type filter struct {
	times       localTime
	period      string    // the name of a preset, or empty if the URL gives dates
	from, to    time.Time // to is zero if the period runs until now
	team, model string
	// through is the end of the period, even if that is in the future. Budgets are counted up to it.
	through time.Time
}

// readFilter reads a filter from a query. Dates win over a period, since the form sends both. With an error, the
// filter is still good enough to draw the form with.
func readFilter(query url.Values, defaultPeriod string, times localTime) (filter, error) {
	f := filter{times: times, team: query.Get("team"), model: query.Get("model")}
	if from, to := query.Get("from"), query.Get("to"); from != "" || to != "" {
		err := f.readDates(from, to)
		return f, err
	}
	f.period = cmp.Or(query.Get("period"), defaultPeriod)
	if f.period == "" {
		return f, nil
	}
	i := slices.IndexFunc(presets, func(p preset) bool { return p.name == f.period })
	if i < 0 {
		return f, fmt.Errorf("there is no period %.30q; choose one such as 24h, 30d or last-month", f.period)
	}
	f.from, f.through = presets[i].bounds(times.now)
	if !f.through.After(times.now) {
		f.to = f.through
	}
	return f, nil
}

// withoutStaleDates drops the dates from a query in which a period was chosen to replace them. The page's script
// clears them; without scripts, the form marks them with was_dates.
func withoutStaleDates(query url.Values) url.Values {
	if query.Has("was_dates") && query.Get("period") != "" {
		query = withParams(query, "from", "", "to", "")
	}
	return withParams(query, "was_dates", "")
}

// preset is a period that can be chosen by name.
type preset struct {
	name, title string
	bounds      func(now time.Time) (from, to time.Time)
}

// presets start on the boundaries of the ledger's sums, so that a report need not read single records.
var presets = []preset{
	{"15m", "Last 15 minutes", lastDuration(15*time.Minute, time.Minute)},
	{"1h", "Last hour", lastDuration(time.Hour, 15*time.Minute)},
	{"24h", "Last 24 hours", lastDuration(day, time.Hour)},
	{"7d", "Last 7 days", lastDays(7)},
	{"30d", "Last 30 days", lastDays(30)},
	{"90d", "Last 90 days", lastDays(90)},
	{"month", "This month", calendar.Month},
	{"last-month", "Last month", previous(calendar.Month)},
	{"quarter", "This quarter", calendar.Quarter},
	{"last-quarter", "Last quarter", previous(calendar.Quarter)},
}

type bounds = func(time.Time) (from, to time.Time)

func lastDuration(length, grain time.Duration) bounds {
	return func(now time.Time) (from, to time.Time) {
		return now.Add(-length).Truncate(grain), now.Truncate(time.Minute).Add(time.Minute)
	}
}

func lastDays(n int) bounds {
	return func(now time.Time) (from, to time.Time) {
		from, _ = calendar.Day(now.AddDate(0, 0, 1-n))
		_, to = calendar.Day(now)
		return from, to
	}
}

func previous(unit bounds) bounds {
	return func(now time.Time) (from, to time.Time) {
		start, _ := unit(now)
		return unit(start.Add(-time.Hour))
	}
}

func (f *filter) readDates(from, to string) error {
	var badFrom, badTo error
	f.from, badFrom = reports.ParseTime(from, f.times.zone())
	f.to, badTo = reports.ParseTime(to, f.times.zone())
	switch err := cmp.Or(badFrom, badTo); {
	case err != nil:
		return err
	case f.from.After(f.times.now):
		return errors.New("the period starts in the future; choose an earlier date")
	case !f.from.Before(f.end()):
		return errors.New("the period must start before it ends")
	}
	f.through = f.to
	if f.to.IsZero() {
		_, f.through = calendar.Day(f.times.now)
	}
	return nil
}

// dates names the period by its first and last days, or by its times if it is not of whole days.
func (f *filter) dates() string {
	isMidnight := func(t time.Time) bool {
		start, _ := calendar.Day(t)
		return start.Equal(t)
	}
	from, last, layout := f.from.In(f.times.zone()), f.through.In(f.times.zone()), "2 Jan 2006 15:04"
	if (from.IsZero() || isMidnight(from)) && isMidnight(last) {
		last, layout = last.Add(-time.Hour), "2 Jan 2006"
	}
	switch first := from.Format(layout); {
	case from.IsZero():
		return "Up to " + last.Format(layout)
	case first == last.Format(layout):
		return first
	default:
		return first + " to " + last.Format(layout)
	}
}

func (f *filter) end() time.Time {
	if f.to.IsZero() {
		return f.times.now
	}
	return f.to
}

// step returns the unit of time that gives the period's charts a sensible number of points.
func (f *filter) step() string {
	switch length := f.end().Sub(f.from); {
	case length <= 3*day:
		return "hour"
	case length <= 100*day:
		return "day"
	}
	return "week"
}

func apiTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}

func (f *filter) apiQuery() url.Values {
	return withParams(url.Values{}, "from", apiTime(f.from), "to", apiTime(f.to), "team", f.team, "model", f.model)
}

func (f *filter) pools(s status.Status) []status.Model {
	return slices.DeleteFunc(slices.Clone(s.Models), func(m status.Model) bool { return f.model != "" && m.Name != f.model })
}
