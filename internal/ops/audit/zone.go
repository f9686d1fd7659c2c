package audit

import (
	"regexp"
	"time"
)

var timesInText = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d)`)

// RewriteTimes replaces each RFC 3339 time in a text with what write returns for it.
func RewriteTimes(text string, write func(time.Time) string) string {
	return timesInText.ReplaceAllStringFunc(text, func(found string) string {
		t, err := time.Parse(time.RFC3339, found)
		if err != nil {
			return found
		}
		return write(t)
	})
}

// TimesIn returns a function that writes times as RFC 3339, in a zone.
func TimesIn(zone *time.Location) func(time.Time) string {
	return func(t time.Time) string { return t.In(zone).Format(time.RFC3339) }
}

// WithTimes rewrites the times in the gateway's own words. A person's reason stays as they wrote it.
func (e Entry) WithTimes(write func(time.Time) string) Entry {
	e.Text = RewriteTimes(e.Text, write)
	if e.By == Automatic {
		e.Reason = RewriteTimes(e.Reason, write)
	}
	return e
}
