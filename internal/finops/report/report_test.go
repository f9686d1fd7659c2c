package report

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestMain(m *testing.M) {
	// Every run tries the same cases, unless -rapid.seed says otherwise.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func at(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	check(t, err)
	return parsed
}

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	loc, err := time.LoadLocation(name)
	check(t, err)
	return loc
}

func written(t *testing.T, reader *ledger.Reader, req Request, format string) string {
	t.Helper()
	report, err := Run(t.Context(), reader, "usage", req)
	check(t, err)
	var out strings.Builder
	check(t, report.Write(&out, format))
	return out.String()
}

func TestUsage(t *testing.T) {
	now := at(t, "2026-03-01T12:00:00Z")
	tokens := meter.Tokens{Prompt: 1000, Cached: 800, Output: 100}
	cost := meter.Some(meter.Cost{Cached: 56_000, Uncached: 54_000, Output: 110_000, Saved: 160_000, DownshiftSaved: 1000})
	free := meter.Some(meter.Cost{})
	reader := ledgertest.Filled(t,
		meter.Record{Time: now, Team: "b", Model: "local", Result: meter.Answered, Tokens: tokens, CacheSource: meter.Unknown},
		meter.Record{Time: now, Team: "b", Model: "local", Result: meter.Rejected, Cost: free},
		meter.Record{Time: now, Team: "a", Model: "big", Result: meter.Answered, Tokens: tokens, CacheSource: meter.Reported, Cost: cost, TTFT: meter.Some(2500 * time.Microsecond)},
		meter.Record{Time: now, Team: "a", Model: "big", Result: meter.Cancelled, Tokens: tokens, CacheSource: meter.Estimated, Cost: cost},
		meter.Record{Time: now, Team: "a", Result: meter.Invalid, Cost: free},
	)
	for format, want := range map[string]string{
		"csv": `team,model,requests,answers,prompt_tokens,cached_tokens,uncached_tokens,output_tokens,token_hit_rate,ttft_mean_ms,cost_usd,saved_usd,downshift_saved_usd,wasted_usd,cost_per_answer_usd,unpriced_requests
a,,1,0,0,0,0,0,,,0,0,0,0,,0
a,big,2,1,2000,1600,400,200,0.8,2.5,0.00044,0.00032,0.000002,0.00022,0.00044,0
b,local,2,1,1000,0,1000,100,,,,,,,,1
`,
		"table": `team   model  requests  answers  prompt_tokens  cached_tokens  uncached_tokens  output_tokens  token_hit_rate  ttft_mean_ms  cost_usd  saved_usd  downshift_saved_usd  wasted_usd  cost_per_answer_usd  unpriced_requests
a      -             1        0              0              0                0              0               -             -         0          0                    0           0                    -                  0
a      big           2        1           2000           1600              400            200             0.8           2.5   0.00044    0.00032             0.000002     0.00022              0.00044                  0
b      local         2        1           1000              0             1000            100               -             -         -          -                    -           -                    -                  1
total                5        2           3000           1600             1400            300             0.8           2.5   0.00044    0.00032             0.000002     0.00022              0.00022                  1

Definition of qualified: default. Tasks with an outcome: 0%.
Tokens unpriced: 33.3%; estimated: 0%; of unknown cache use: 33.3%.
`,
	} {
		if got := written(t, reader, Request{}, format); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}

	want := `{"data":[],"total":{"key":null,"requests":0,"answers":0,"prompt_tokens":0,"cached_tokens":0,"uncached_tokens":0,` +
		`"output_tokens":0,"token_hit_rate":null,"ttft_mean_ms":null,"cost_usd":0,"saved_usd":0,"downshift_saved_usd":0,"wasted_usd":0,"cost_per_answer_usd":null,"unpriced_requests":0},` +
		`"basis":{"definition_version":"default","outcome_share":null,"unpriced_token_share":null,"estimated_token_share":null,"unknown_cache_token_share":null}}` + "\n"
	if got := written(t, reader, Request{By: []string{" Key", "", "key"}, To: now}, "json"); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestPeriodsFollowTheZone(t *testing.T) {
	var records []meter.Record
	for _, clock := range []string{"18:14:59", "18:15:00", "18:29:59", "18:30:00"} {
		records = append(records, meter.Record{Time: at(t, "2026-03-31T"+clock+"Z")})
	}
	reader := ledgertest.Filled(t, records...)
	for _, tt := range []struct {
		zone, by string
		want     []string
	}{
		{"UTC", "day", []string{"2026-03-31,4"}},
		{"Asia/Kolkata", "day", []string{"2026-03-31,3", "2026-04-01,1"}},
		{"Asia/Kathmandu", "quarter", []string{"2026-Q1,1", "2026-Q2,3"}},
		{"Asia/Kathmandu", "hour", []string{"2026-03-31T23:00:00+05:45,1", "2026-04-01T00:00:00+05:45,3"}},
		{"Asia/Kolkata", "week,month", []string{"2026-03-30,2026-03,3", "2026-03-30,2026-04,1"}},
	} {
		got := written(t, reader, Request{By: strings.Split(tt.by, ","), Zone: zone(t, tt.zone)}, "csv")
		rows := strings.Fields(got)[1:]
		if !slices.EqualFunc(rows, tt.want, func(row, want string) bool { return strings.HasPrefix(row, want+",") }) {
			t.Errorf("by %s in %s: got %q, want %q", tt.by, tt.zone, rows, tt.want)
		}
	}
}

// Each period must begin where the last one ended, also where clocks change at
// midnight or by half an hour, or a day is left out.
func TestPeriodsTileTime(t *testing.T) {
	for _, name := range []string{"Europe/London", "America/Santiago", "America/Havana", "Asia/Beirut", "Asia/Amman", "Australia/Lord_Howe", "Pacific/Chatham", "Pacific/Apia"} {
		loc := zone(t, name)
		for _, p := range periods {
			_, next := p.bounds(time.Date(2011, 1, 1, 12, 0, 0, 0, loc))
			for next.Year() < 2013 {
				start, end := p.bounds(next)
				last := end.Add(-time.Nanosecond)
				lastStart, _ := p.bounds(last)
				if !start.Equal(next) || !end.After(start) || !lastStart.Equal(start) || p.label(last) != p.label(start) {
					t.Fatalf("%s in %s: the one after %v runs from %v to %v", p.name, name, next, start, end)
				}
				next = end
			}
		}
	}
}

func TestAnyGroupingSumsToTheTotal(t *testing.T) {
	const n = 60
	first := at(t, "2026-03-28T00:00:00Z")
	var records []meter.Record
	for i := range n {
		records = append(records, meter.Record{
			Time: first.Add(time.Duration(i*i) * 2 * time.Minute),
			Team: fmt.Sprint(i % 3), Model: fmt.Sprint(i % 4), Key: fmt.Sprint(i % 5),
			Cost: meter.Some(meter.Cost{Output: 1 << i}), // so that a sum names its records
		})
	}
	reader := ledgertest.Filled(t, records...)
	zones := []*time.Location{nil, zone(t, "Europe/London"), zone(t, "Asia/Kathmandu"), zone(t, "America/St_Johns")}

	rapid.Check(t, func(rt *rapid.T) {
		minutes := func() time.Duration { return time.Duration(rapid.IntRange(0, 2*n*n).Draw(rt, "minutes")) * time.Minute }
		req := Request{
			By:   rapid.SliceOfN(rapid.SampledFrom(grouping(allAxes()).names()), 0, 4).Draw(rt, "by"),
			From: first.Add(minutes()),
			Zone: rapid.SampledFrom(zones).Draw(rt, "zone"),
		}
		req.To = req.From.Add(minutes())
		var want, sum meter.USD
		for _, r := range records {
			if !r.Time.Before(req.From) && r.Time.Before(req.To) {
				want += r.Cost.Value.Total()
			}
		}

		type row struct {
			Cost meter.USD `json:"cost_usd"`
		}
		var got struct {
			Data  []row
			Total row
		}
		check(t, json.Unmarshal([]byte(written(t, reader, req, "json")), &got))
		for _, r := range got.Data {
			sum += r.Cost
		}
		if sum != want || got.Total.Cost != want {
			rt.Fatalf("rows add up to %s and the total is %s, want %s", sum, got.Total.Cost, want)
		}
	})
}

func TestTextCannotActOnItsReader(t *testing.T) {
	report := &Report{main: &table{
		columns: []column{{"team", texts}, {"saved_usd", numbers}},
		rows:    [][]cell{{"=1+1", "-0.5"}, {" @x", "1"}, {"a\x1b[2J\n\u009b\"é", "1"}},
		total:   []cell{null, "1.5"},
	}}
	for format, wants := range map[string][]string{
		"csv":   {"\n'=1+1,-0.5\n", "\n' @x,1\n", `"a\x1b[2J\n\u009b""é"`},
		"table": {`a\x1b[2J\n\u009b"é`},
		"json":  {`{"team":"=1+1","saved_usd":-0.5}`, `"a\u001b[2J\u000a\u009b\"é"`},
	} {
		var out strings.Builder
		check(t, report.Write(&out, format))
		for _, want := range wants {
			if !strings.Contains(out.String(), want) {
				t.Errorf("no %s in\n%s", want, &out)
			}
		}
	}
}

func TestParseTime(t *testing.T) {
	for _, tt := range []struct{ text, zone, want string }{
		{"2026-03-01", "Asia/Kolkata", "2026-02-28T18:30:00Z"},
		{"2026-09-06", "America/Santiago", "2026-09-06T04:00:00Z"}, // a day with no midnight
		{"2026-03-01t09:30:00.5+01:00", "Asia/Kolkata", "2026-03-01T08:30:00.5Z"},
		{"", "UTC", "0001-01-01T00:00:00Z"},
	} {
		if got, err := ParseTime(tt.text, zone(t, tt.zone)); err != nil || !got.Equal(at(t, tt.want)) {
			t.Errorf("%q in %s: %v, %v; want %s", tt.text, tt.zone, got, err, tt.want)
		}
	}
}

func TestMistakesSayWhatIsRight(t *testing.T) {
	run := func(name string, req Request) error {
		_, err := Run(t.Context(), nil, name, req)
		return err
	}
	parse := func(text string) error {
		_, err := ParseTime(text, nil)
		return err
	}
	for want, err := range map[string]error{
		`unknown report "use": choose from ` + strings.Join(Names(), ", "): run("use", Request{}),
		`unknown column "teams": choose from org, product`:                 run("usage", Request{By: []string{"teams"}}),
		`is after to`: run("usage", Request{From: time.Unix(2, 0), To: time.Unix(1, 0)}),
		`unknown format "xml": choose from table, json, csv`: new(Report).Write(io.Discard, "xml"),
		`write a date like`: parse("03/04/2026"),
		`write + as %2B`:    parse("2026-03-01T09:30:00 01:00"),
	} {
		if _, ok := errors.AsType[*RequestError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want a RequestError that says %s", err, want)
		}
	}
}
