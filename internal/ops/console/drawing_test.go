package console

import (
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

func TestValuesAreWrittenForPeople(t *testing.T) {
	for _, c := range []struct {
		unit  unit
		value value
		want  string
	}{
		{dollars, "", "–"}, {dollars, "0", "$0"}, {dollars, "0.000123456", "$0.000123"}, {dollars, "12.5", "$12.50"}, {dollars, "999.999", "$1,000"},
		{dollars, "-3", "−$3.00"}, {percent, "0.99999", ">99.99%"}, {percent, "0.999", "99.9%"}, {percent, "0.00001", "<0.1%"}, {percent, "1", "100%"},
		{millis, "0.44", "0.44 ms"}, {millis, "999.6", "1 s"}, {millis, "180000", "3 min"}, {tokens, "1234567", "1.23M"}, {count, "1234567", "1,234,567"},
	} {
		if got := c.unit.format(c.value); got != c.want {
			t.Errorf("%s is written %s, want %s", c.value, got, c.want)
		}
	}
}

func TestAChartStacksBarsAndLeavesGaps(t *testing.T) {
	p := plot{labels: []string{"a", "b", "c"}, unit: dollars, series: []series{{"x", []value{"1", "", "2"}}, {"y", []value{"3", "", ""}}}}
	if got, want := p.draw().Series[0].Line, "M0 66.67h0M100 33.33h0"; got != want {
		t.Errorf("the line is %s, want %s", got, want)
	}
	p.bars = true
	c := p.draw()
	if want := "M4.67 75V0h24V75z"; c.Series[1].Bars != want || !slices.Equal(c.YTicks, []string{"$4", "$2", "$0"}) {
		t.Errorf("the upper bar is %s, want %s; the scale is %v", c.Series[1].Bars, want, c.YTicks)
	}
	if p.series = []series{{"x", make([]value, 3)}}; p.draw() != nil {
		t.Error("there is a chart of nothing")
	}
}

func TestATrendKeepsEachDayWhenTheClocksChange(t *testing.T) {
	zone, err := time.LoadLocation("Europe/London")
	if err != nil {
		t.Fatal(err)
	}
	f := filter{times: localTime{time.Date(2026, 3, 31, 9, 0, 0, 0, zone)}}
	p := f.overTime([]row{{"day": "2026-03-28", "cost_usd": "1"}, {"day": "2026-03-30", "cost_usd": "3"}}, "day", "cost_usd", "")
	if !slices.Equal(p.labels, []string{"28 Mar", "29 Mar", "30 Mar", "31 Mar"}) || !slices.Equal(p.series[0].values, []value{"1", "", "3", ""}) {
		t.Errorf("got %v at %v", p.series[0].values, p.labels)
	}
}

func TestATimelineDividesARequestsTime(t *testing.T) {
	r := &meter.Record{Attempts: 1, Queue: 100 * time.Millisecond, TTFT: meter.Some(400 * time.Millisecond), Total: time.Second}
	var got [][2]float64
	for _, s := range timeline(r) {
		got = append(got, [2]float64{s.X, s.Width})
	}
	if want := [][2]float64{{0, 10}, {10, 30}, {40, 60}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestABreachOfTheLeadTimesP90IsMarkedBesideItsMedian(t *testing.T) {
	r := row{"lead_time_p50_days": "11", "lead_time_p90_days": "16", "busy_fraction": "0.7", "breaches": "lead_time_p90_days"}
	got := widgets{}.cells(r, []string{"lead_time_p50_days", "busy_fraction"}, markBreach)
	if got[0].Text != "11 d, p90 16 d" || got[0].Tone != bad || got[1].Tone != plain {
		t.Errorf("the cells are %+v", got)
	}
}

func TestAPeriodEndsWithItsLastDayInTheMiddleOfAMonth(t *testing.T) {
	for query, want := range map[string]string{
		"period=7d":                     "9 Mar 2026 to 15 Mar 2026",
		"from=2026-03-09":               "9 Mar 2026 to 15 Mar 2026",
		"from=2026-03-09&to=2026-03-16": "9 Mar 2026 to 15 Mar 2026",
		"period=month":                  "1 Mar 2026 to 31 Mar 2026",
		"period=1h":                     "15 Mar 2026 11:00 to 15 Mar 2026 12:01",
		"to=2026-03-02":                 "Up to 1 Mar 2026",

		"period=7d&from=2026-01-01&was_dates=true": "9 Mar 2026 to 15 Mar 2026",
	} {
		params, _ := url.ParseQuery(query)
		f, err := readFilter(withoutStaleDates(params), "30d", localTime{time.Date(2026, 3, 15, 12, 0, 30, 0, time.UTC)})
		if err != nil || f.dates() != want {
			t.Errorf("%s is %s, want %s (%v)", query, f.dates(), want, err)
		}
	}
}

func TestAMessageNamesFieldsAndLeavesQuotedTextAlone(t *testing.T) {
	for message, want := range map[string]string{
		`"a --source" could be either: give --date-order dmy or --date-order mdy`: `"a --source" could be either: give “Dates” as “Day first” or “Dates” as “Month first”`,
		`import each with a --source of its own, or use --other`:                  `import each with a “Bill's source” of its own, or use --other`,
		`rate: "x" is not a currency`:                                             `“Exchange rates”: "x" is not a currency`,
		`bill--only.csv is empty`:                                                 `bill--only.csv is empty`,
	} {
		if got := withFieldLabels(slices.Concat(importFields()), message); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
