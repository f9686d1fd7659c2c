// Package calendar finds the bounds of the hour, day, week, month or quarter
// that holds a time, in that time's zone. The end is exclusive. Budgets and
// reports share it, so that they agree on every boundary.
package calendar

import "time"

// Hour follows local time. An hour is cut short where the clocks change, as in
// some zones they change by only half an hour.
func Hour(t time.Time) (start, end time.Time) {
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

// Day runs from one midnight to the next.
func Day(t time.Time) (start, end time.Time) { return days(t, t.Day(), 1) }

// Week starts on Monday.
func Week(t time.Time) (start, end time.Time) {
	sinceMonday := (int(t.Weekday()) + 6) % 7
	return days(t, t.Day()-sinceMonday, 7)
}

// Month starts on the first.
func Month(t time.Time) (start, end time.Time) { return months(t, t.Month(), 1) }

// Quarter starts with January, April, July or October.
func Quarter(t time.Time) (start, end time.Time) {
	return months(t, t.Month()-(t.Month()-1)%3, 3)
}

func days(t time.Time, first, n int) (start, end time.Time) {
	return StartOfDay(t.Year(), t.Month(), first, t.Location()), StartOfDay(t.Year(), t.Month(), first+n, t.Location())
}

func months(t time.Time, first, n time.Month) (start, end time.Time) {
	return StartOfDay(t.Year(), first, 1, t.Location()), StartOfDay(t.Year(), first+n, 1, t.Location())
}

// StartOfDay returns the first instant of a day. That is not always what
// time.Date calls midnight, as some zones skip or repeat midnight when their
// clocks change.
func StartOfDay(year int, month time.Month, day int, zone *time.Location) time.Time {
	t := time.Date(year, month, day, 0, 0, 0, 0, zone)
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if wallClock(t).Before(midnight) { // midnight was skipped, and t is still in the day before
		_, change := t.ZoneBounds()
		return change
	}
	before := t.Add(-time.Nanosecond)
	if past := wallClock(before).Sub(midnight); past >= 0 { // midnight came twice, and t is the second
		return before.Add(-past)
	}
	return t
}

// wallClock returns the time in UTC that reads the same as t does in its zone.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
