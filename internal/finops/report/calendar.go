package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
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
		return calendar.StartOfDay(date.Year(), date.Month(), date.Day(), zone), nil
	}
	t, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil {
		hint := ""
		if strings.Contains(text, "T") && strings.Contains(text, " ") {
			hint = "; in a URL, write + as %2B"
		}
		return time.Time{}, requestErrorf("%q is not a time: write a date like 2026-03-01 or a time like 2026-03-01T09:30:00Z%s", text, hint)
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
	{"hour", calendar.Hour, func(t time.Time) string { return hourStart(t).Format(time.RFC3339) }},
	{"day", calendar.Day, func(t time.Time) string { return t.Format(time.DateOnly) }},
	{"week", calendar.Week, func(t time.Time) string {
		monday, _ := calendar.Week(t)
		return monday.Format(time.DateOnly)
	}},
	{"month", calendar.Month, func(t time.Time) string { return t.Format("2006-01") }},
	{"quarter", calendar.Quarter, func(t time.Time) string { return fmt.Sprintf("%d-Q%d", t.Year(), (t.Month()+2)/3) }},
}

func hourStart(t time.Time) time.Time {
	start, _ := calendar.Hour(t)
	return start
}
