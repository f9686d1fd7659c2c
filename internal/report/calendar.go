package report

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime reads an RFC 3339 time, or a date, which stands for the start of
// that day in zone (UTC if nil). Empty text gives the zero time: no limit.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	if zone == nil {
		zone = time.UTC
	}
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		return startOfDay(date.Year(), date.Month(), date.Day(), zone), nil
	}
	t, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil {
		hint := ""
		if strings.Contains(text, "T") && strings.Contains(text, " ") {
			hint = "; in a URL, write + as %2B"
		}
		return time.Time{}, mistake("%q is not a time: write a date like 2026-03-01 or a time like 2026-03-01T09:30:00Z%s", text, hint)
	}
	return t, nil
}

// period is a unit of the calendar. Its functions work in the zone of t.
type period struct {
	name   string
	bounds func(t time.Time) (start, end time.Time) // of the period that holds t
	label  func(t time.Time) string
}

var periods = []period{
	{"hour", hourBounds, func(t time.Time) string { return hourStart(t).Format(time.RFC3339) }},
	{"day", dayBounds, func(t time.Time) string { return t.Format(time.DateOnly) }},
	{"week", weekBounds, func(t time.Time) string {
		monday, _ := weekBounds(t)
		return monday.Format(time.DateOnly)
	}},
	{"month", monthBounds, func(t time.Time) string { return t.Format("2006-01") }},
	{"quarter", quarterBounds, func(t time.Time) string { return fmt.Sprintf("%d-Q%d", t.Year(), (t.Month()+2)/3) }},
}

func hourStart(t time.Time) time.Time {
	start, _ := hourBounds(t)
	return start
}

// hourBounds goes by the clock on the wall, and ends an hour early where the
// clocks change, which in places they do by half an hour.
func hourBounds(t time.Time) (start, end time.Time) {
	wall := wallClock(t)
	start = t.Add(wall.Truncate(time.Hour).Sub(wall))
	end = start.Add(time.Hour)
	since, until := t.ZoneBounds()
	if start.Before(since) {
		start = since
	}
	if until.After(t) && until.Before(end) {
		end = until
	}
	return start, end
}

func dayBounds(t time.Time) (start, end time.Time) { return days(t, t.Day(), 1) }

func weekBounds(t time.Time) (start, end time.Time) {
	sinceMonday := (int(t.Weekday()) + 6) % 7
	return days(t, t.Day()-sinceMonday, 7)
}

func monthBounds(t time.Time) (start, end time.Time) { return months(t, t.Month(), 1) }

func quarterBounds(t time.Time) (start, end time.Time) {
	return months(t, t.Month()-(t.Month()-1)%3, 3)
}

func days(t time.Time, first, n int) (start, end time.Time) {
	return startOfDay(t.Year(), t.Month(), first, t.Location()), startOfDay(t.Year(), t.Month(), first+n, t.Location())
}

func months(t time.Time, first, n time.Month) (start, end time.Time) {
	return startOfDay(t.Year(), first, 1, t.Location()), startOfDay(t.Year(), first+n, 1, t.Location())
}

// startOfDay returns the first instant of a day. That is not always what
// time.Date calls midnight, as some zones skip or repeat midnight when their
// clocks change.
func startOfDay(year int, month time.Month, day int, zone *time.Location) time.Time {
	t := time.Date(year, month, day, 0, 0, 0, 0, zone)
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if wallClock(t).Before(midnight) { // skipped, and t is still in the day before
		_, change := t.ZoneBounds()
		return change
	}
	before := t.Add(-time.Nanosecond)
	if past := wallClock(before).Sub(midnight); past >= 0 { // repeated, and t is the second
		return before.Add(-past)
	}
	return t
}

// wallClock returns the time in UTC that reads the same as t does in its zone.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
