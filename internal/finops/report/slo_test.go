package report

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

var sloNow = time.Date(2026, 3, 20, 12, 0, 0, 0, time.UTC)

func calls(n int, ago time.Duration, class, team string, r meter.Record) []meter.Record {
	r.Time, r.Class, r.Team = sloNow.Add(-ago), class, team
	return slices.Repeat([]meter.Record{r}, n)
}

// servedBadly has an interactive class that meets its targets, but for one small team and the last minutes.
func servedBadly() []meter.Record {
	const ms, day = time.Millisecond, 24 * time.Hour
	fast := meter.Record{Result: meter.Answered, Queue: 2 * ms, TTFT: meter.Some(200 * ms), TBTMean: meter.Some(20 * ms), Total: 3000 * ms, WithinSLO: meter.Some(true)}
	slow := fast
	slow.TTFT, slow.WithinSLO, slow.Degraded = meter.Some(2000*ms), meter.Some(false), []string{"downshift"}
	return slices.Concat(
		calls(1900, 10*day, "interactive", "red", fast),
		calls(90, 2*time.Hour, "interactive", "blue", fast),
		calls(10, 2*time.Minute, "interactive", "blue", slow),
		calls(50, 2*time.Minute, "interactive", "blue", meter.Record{Result: meter.Rejected, Error: "rate_limit_exceeded"}),
		calls(99, 31*day, "interactive", "red", slow),
		calls(9, day, "batch", "red", meter.Record{Result: meter.Answered, Total: time.Minute}),
		calls(1, day, "batch", "red", meter.Record{Result: meter.Rejected, Error: "overloaded"}),
		calls(1, day, "", "red", meter.Record{Result: meter.Invalid}),
	)
}

func TestSLO(t *testing.T) {
	reader := ledgertest.Filled(t, servedBadly()...)
	run := func(req Request, format string) (string, Verdict) {
		t.Helper()
		req.Now, req.Targets = sloNow, map[string]slo.Targets{"batch": {Availability: 0.9}}
		report, err := Run(t.Context(), reader, SLO, req)
		check(t, err)
		var out strings.Builder
		check(t, report.Write(&out, format))
		return out.String(), *report.Verdict
	}

	const want = `Calls that ended from 2026-02-18T12:00:00Z to 2026-03-20T12:00:00Z

objectives:
class        team   objective     calls    met  target  budget_left  status
batch        red    availability     10    90%     90%           0%  met
interactive  (all)  latency        2000  99.5%     99%          50%  BURNING
interactive  (all)  availability   2000   100%   99.9%         100%  met
interactive  blue   latency         100    90%     99%        -900%  MISSED
interactive  blue   availability    100   100%   99.9%         100%  met
interactive  red    latency        1900   100%     99%         100%  met
interactive  red    availability   1900   100%   99.9%         100%  met

burn rates (1 spends the error budget in 30 days):
class        team   objective        5m    30m     1h    6h    3d
batch        red    availability      -      -      -     -   1.0
interactive  (all)  latency       100.0  100.0  100.0  10.0  10.0
interactive  (all)  availability    0.0    0.0    0.0   0.0   0.0
interactive  blue   latency       100.0  100.0  100.0  10.0  10.0
interactive  blue   availability    0.0    0.0    0.0   0.0   0.0
interactive  red    latency           -      -      -     -     -
interactive  red    availability      -      -      -     -     -

times (p50/p95/p99, in ms):
class        team   queue           ttft       tbt              total  degraded
batch        red    0/0/0              -         -  59591/59591/59591        0%
interactive  (all)  2/2/2    199/199/199  20/20/20     3027/3027/3027      0.5%
interactive  blue   2/2/2  199/1989/1989  20/20/20     3027/3027/3027       10%
interactive  red    2/2/2    199/199/199  20/20/20     3027/3027/3027        0%

Definition of qualified: default. Tasks with an outcome: 0%.
Tokens unpriced: n/a; estimated: n/a; of unknown cache use: n/a.
`
	if got, _ := run(Request{}, "table"); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}

	var reply struct {
		Data, Teams []map[string]any
		Total       map[string]any
	}
	text, _ := run(Request{}, "json")
	check(t, json.Unmarshal([]byte(text), &reply))
	if len(reply.Data) != 2 || len(reply.Teams) != 3 || reply.Total["requests"] != 2060.0 || reply.Total["latency"] != nil {
		t.Fatalf("got %s", text)
	}
	for column, want := range map[string]any{
		"class": "interactive", "requests": 2050.0, "breach": true, "degraded_share": 0.005, "latency": 0.995, "latency_status": "burning",
		"latency_budget_left": 0.5, "latency_burn_1h": 100.0, "latency_burn_6h": 10.0, "availability": 1.0, "availability_target": 0.999,
	} {
		if got := reply.Data[1][column]; got != want {
			t.Errorf("%s is %v, want %v", column, got, want)
		}
	}

	for name, c := range map[string]struct {
		req  Request
		want Verdict
	}{
		"a burn at the end":         {Request{}, Verdict{3, 1}},
		"before the burn":           {Request{To: sloNow.Add(-time.Hour), From: sloNow.AddDate(0, 0, -20)}, Verdict{3, 0}},
		"an end in the future":      {Request{To: sloNow.Add(time.Hour)}, Verdict{3, 1}},
		"a period judged by itself": {Request{From: sloNow.AddDate(0, 0, -20)}, Verdict{3, 0}},
		"since the rollout":         {Request{From: sloNow.Add(-time.Hour)}, Verdict{2, 1}},
		"no calls":                  {Request{From: sloNow.Add(time.Hour)}, Verdict{}},
		"by team":                   {Request{By: []string{"team"}}, Verdict{5, 1}},
		"by month":                  {Request{By: []string{"month"}, From: sloNow.AddDate(-100, 0, 0)}, Verdict{5, 1}},
	} {
		if text, got := run(c.req, "table"); got != c.want {
			t.Errorf("%s: got %+v, want %+v:\n%s", name, got, c.want, text)
		}
	}

	text, _ = run(Request{By: []string{"day"}, Zone: zone(t, "Pacific/Chatham")}, "csv")
	if !strings.HasPrefix(text, "class,day,") || !strings.Contains(text, "\ninteractive,2026-03-20,90,") ||
		!strings.Contains(text, "\ninteractive,2026-03-21,60,") || strings.Contains(text, "_burn_") {
		t.Errorf("by day, got\n%s", text)
	}
	_, err := Run(t.Context(), reader, SLO, Request{By: []string{"model"}})
	if _, ok := errors.AsType[*RequestError](err); !ok {
		t.Errorf("by model, got %v", err)
	}
}
