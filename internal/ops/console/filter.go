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
	"github.com/sluice-gateway/sluice/policy"
)

const day = 24 * time.Hour

// filter is what the URL says that a page is about.
type filter struct {
	period      string    // the name of a preset, or empty for dates
	from, to    time.Time // to is zero for now
	team, model string
	// through is where the period ends even if that is yet to come, which is what a budget goes by.
	through time.Time
}

type preset struct {
	name, title string
	bounds      func(now time.Time) (from, to time.Time)
}

// The periods start where the ledger's sums do, so that a report need not read single records.
var presets = []preset{
	{"15m", "Last 15 minutes", lately(15*time.Minute, time.Minute)},
	{"1h", "Last hour", lately(time.Hour, 15*time.Minute)},
	{"24h", "Last 24 hours", lately(day, time.Hour)},
	{"7d", "Last 7 days", lastDays(7)},
	{"30d", "Last 30 days", lastDays(30)},
	{"90d", "Last 90 days", lastDays(90)},
	{"month", "This month", calendar.Month},
	{"last-month", "Last month", previous(calendar.Month)},
	{"quarter", "This quarter", calendar.Quarter},
	{"last-quarter", "Last quarter", previous(calendar.Quarter)},
}

type bounds = func(time.Time) (from, to time.Time)

func lately(length, grain time.Duration) bounds {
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

// readFilter lets dates win over a period, as the form sends both.
func (v *visit) readFilter(usual string) error {
	v.team, v.model = cmp.Or(v.token.Team, v.query.Get("team")), v.query.Get("model")
	// Without scripts, nothing clears the dates when a period is chosen in their place.
	if v.query.Has("was_dates") && v.query.Get("period") != "" {
		v.query = changed(v.query, "from", "", "to", "")
	}
	v.query.Del("was_dates")
	if from, to := v.query.Get("from"), v.query.Get("to"); from != "" || to != "" {
		return v.readDates(from, to)
	}
	if v.period = cmp.Or(v.query.Get("period"), usual); v.period == "" {
		return nil
	}
	i := slices.IndexFunc(presets, func(p preset) bool { return p.name == v.period })
	if i < 0 {
		return fmt.Errorf("there is no period %.30q; choose one such as 24h, 30d or last-month", v.period)
	}
	if v.from, v.through = presets[i].bounds(v.now); !v.through.After(v.now) {
		v.to = v.through
	}
	return nil
}

func (v *visit) readDates(from, to string) error {
	var badFrom, badTo error
	v.from, badFrom = reports.ParseTime(from, v.cfg.Timezone)
	v.to, badTo = reports.ParseTime(to, v.cfg.Timezone)
	switch err := cmp.Or(badFrom, badTo); {
	case err != nil:
		return err
	case v.from.After(v.now):
		return errors.New("the period starts in the future; choose an earlier date")
	case !v.from.Before(v.end()):
		return errors.New("the period must start before it ends")
	}
	if v.through = v.to; v.to.IsZero() {
		_, v.through = calendar.Day(v.now)
	}
	return nil
}

// dates names the period by its first and last days, or by its times if it is not of whole days.
func (v *visit) dates() string {
	isMidnight := func(t time.Time) bool {
		start, _ := calendar.Day(t)
		return start.Equal(t)
	}
	from, last, layout := v.from.In(v.cfg.Timezone), v.through.In(v.cfg.Timezone), "2 Jan 2006 15:04"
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

func (v *visit) end() time.Time {
	if v.to.IsZero() {
		return v.now
	}
	return v.to
}

// step returns the unit of time that gives the period's charts a sensible number of points.
func (v *visit) step() string {
	switch length := v.end().Sub(v.from); {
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

func (v *visit) apiQuery() url.Values {
	return changed(url.Values{}, "from", apiTime(v.from), "to", apiTime(v.to), "team", v.team, "model", v.model)
}

// chosen returns the parameters that follow the visitor from page to page.
func (v *visit) chosen() url.Values {
	kept := url.Values{}
	for _, name := range []string{"period", "from", "to", "team", "model"} {
		kept = changed(kept, name, v.query.Get(name))
	}
	return kept
}

type filterForm struct {
	Period, Team, Model field
	From, To            string
	Zone                string
	Kept                []field // the page's own parameters
	Reset               string  // empty if nothing is chosen
}

func (v *visit) filterForm(s screen) *filterForm {
	if s.period == "" {
		return nil
	}
	f := &filterForm{From: v.query.Get("from"), To: v.query.Get("to"), Zone: v.cfg.Timezone.String()}
	f.Period = field{Name: "period", Label: "Period", Value: v.period}
	if v.period == "" {
		f.Period.Options = []option{{"", "Other dates"}}
		if !v.through.IsZero() { // which it is for dates that were refused
			f.Period.Options[0].Text = v.dates()
		}
	}
	for _, p := range presets {
		f.Period.Options = append(f.Period.Options, option{p.name, p.title})
	}
	if v.seesFleet() {
		f.Team = choice("team", "Team", v.team, "All teams", v.teamNames()...)
	}
	f.Model = choice("model", "Model", v.model, "All models", v.modelNames()...)
	f.Kept = hiddenFields(changed(v.selection(), "period", "", "from", "", "to", "", "team", "", "model", ""))
	if len(v.selection()) > 0 {
		f.Reset = s.path
	}
	return f
}

func (v *visit) teamNames() (names []string) {
	for _, t := range v.cfg.Teams {
		if v.seesFleet() || t.Name == v.token.Team {
			names = append(names, t.Name)
		}
	}
	return names
}

func (v *visit) modelNames() (names []string) {
	var allowed []string
	if team := policy.TeamNamed(v.cfg.Teams, v.token.Team); team != nil {
		allowed = team.Models
	}
	for _, m := range v.cfg.Models {
		if len(allowed) == 0 || slices.Contains(allowed, m.Name) {
			names = append(names, m.Name)
		}
	}
	return names
}
