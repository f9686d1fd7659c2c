package console

import (
	"strings"
	"time"

	reports "github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// localTime reads and writes times in the gateway's zone.
type localTime struct {
	now time.Time // when the request arrived, in that zone
}

func (l localTime) zone() *time.Location { return l.now.Location() }

// format writes a time in the gateway's zone, with only as much of the date as it needs.
func (l localTime) format(t time.Time) string {
	t = t.In(l.zone())
	switch {
	case t.Year() != l.now.Year():
		return t.Format("2 Jan 2006 15:04")
	case t.YearDay() != l.now.YearDay():
		return t.Format("2 Jan 15:04")
	}
	return t.Format("15:04:05")
}

func (l localTime) formatValue(text value) string {
	t, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		return null
	}
	return l.format(t)
}

// explanation joins a pool's sentences, with their times as the rest of the page has them.
func (l localTime) explanation(sentences ...string) string {
	return audit.RewriteTimes(strings.Join(sentences, " "), l.format)
}

func timeValue(t time.Time) value { return value(apiTime(t)) }

func (l localTime) startOf(r row, step string) time.Time {
	start, _ := reports.ParseTime(r.text(step), l.zone()) // the API wrote it
	return start.In(l.zone())
}
