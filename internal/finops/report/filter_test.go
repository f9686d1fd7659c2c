package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func asJSON(t *testing.T, report *Report) string {
	t.Helper()
	var out strings.Builder
	check(t, report.Write(&out, "json"))
	return out.String()
}

func TestAFilterGivesWhatALedgerOfOnlyThoseCallsWould(t *testing.T) {
	records := servedBadly()
	for i := range records {
		r := &records[i]
		r.Model, r.Holdout = []string{"big", "small", "small"}[i%3], i%7 == 0
		r.Tokens, r.CacheSource = meter.Tokens{Prompt: 1000, Cached: int64(i % 900), Output: 10}, meter.Reported
		r.MissCause, r.LostTokens, r.Cost = "evicted", int64(i%50), meter.Some(meter.Cost{Output: meter.USD(i), Lost: 5})
	}
	whole := ledgertest.Filled(t, records...)
	for _, only := range []rollup.Filter{{Team: "blue"}, {Model: "big"}, {Team: "red", Model: "small"}, {Team: "nobody"}} {
		part := ledgertest.Filled(t, slices.DeleteFunc(slices.Clone(records), func(r meter.Record) bool {
			return only.Team != "" && only.Team != r.Team || only.Model != "" && only.Model != r.Model
		})...)
		for _, name := range []string{"usage", "misses", "tasks", SLO, "kpis", "scorecard", "allocation"} {
			narrowed, err := Run(t.Context(), whole, name, Request{Now: sloNow, Only: only})
			check(t, err)
			alone, err := Run(t.Context(), part, name, Request{Now: sloNow})
			check(t, err)
			if got, want := asJSON(t, narrowed), asJSON(t, alone); got != want {
				t.Errorf("%s of %+v is\n%s\nwant\n%s", name, only, got, want)
			}
		}
	}
}

func TestTheDemandCurveFallsFromTheBusiestHour(t *testing.T) {
	demand := Demand{GPUType: "L4"}
	for gpus := range 101 {
		demand.Hourly = append(demand.Hourly, float64(1+gpus))
	}
	terms := Commitment{CommittedRate: 12e8, OnDemandRate: 2e9, Growth: 2}
	curve := gjson.Get(asJSON(t, terms.Report([]Advice{terms.advise(demand)})), "demand").Array()
	if len(curve) != 51 {
		t.Fatalf("the curve has %d points", len(curve))
	}
	for i, want := range map[int]string{
		0:  `{"gpu_type":"L4","share_of_hours":0,"gpus":202}`,
		30: `{"gpu_type":"L4","share_of_hours":0.6,"gpus":82}`, // the commitment
		50: `{"gpu_type":"L4","share_of_hours":1,"gpus":2}`,
	} {
		if curve[i].Raw != want {
			t.Errorf("point %d is %s, want %s", i, curve[i].Raw, want)
		}
	}
}
