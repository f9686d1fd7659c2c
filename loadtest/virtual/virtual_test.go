package virtual

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/router"

	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

var cold = workload.Uniform{Requests: 400, PerSecond: 3, QuestionTokens: 2000, OutputTokens: 60}

func experiment(t *testing.T, generate func(uint64) workload.Workload, setup Setup) *Experiment {
	t.Helper()
	setup.KVTokens = 200_000
	e := &Experiment{Setup: setup, Terms: result.Terms{SLO: result.SLO{TTFT: 5 * time.Second, TBT: 64 * time.Millisecond}}}
	if err := e.Prepare(t.Context(), generate, []uint64{1}, 128); err != nil {
		t.Fatal(err)
	}
	return e
}

func measured(t *testing.T, e *Experiment, rules ...Rule) []ruleRow {
	t.Helper()
	rows, err := e.measure(t.Context(), rules...)
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestAHotPromptIsSpread(t *testing.T) {
	hot := workload.Hot
	hot.Requests = 600
	e := experiment(t, hot.Workload, Setup{Speeds: slices.Repeat([]float64{1}, 8), Rate: 1})
	rows := measured(t, e, ownRule, Rule{"one replica", func(*choice) int { return 0 }})
	if rows[0].InSLO < 0.99 || rows[1].InSLO > 0.5 {
		t.Errorf("in SLO: %.3f, and on one replica %.3f", rows[0].InSLO, rows[1].InSLO)
	}
}

func TestConversationsKeepTheirCacheAndRunsRepeat(t *testing.T) {
	agents := workload.Agents{Conversations: 60, Tidy: true}
	e := experiment(t, agents.Workload, Setup{Speeds: []float64{1, 1, 1, 1}, Rate: 1})
	report, err := e.Compare(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	ours := report.Rows[len(baselines)]
	if *report.HitRate.Overall < 0.98 || *ours.HitRate < 1.2**report.Rows[0].HitRate || ours.Answered != agents.Workload(1).Requests() {
		t.Errorf("hit rate %v; %+v", report.HitRate, ours.Summary)
	}
	if again, _ := e.Compare(t.Context()); !reflect.DeepEqual(report, again) {
		t.Error("a second run differs")
	}
}

func TestUnequalReplicasGetUnequalLoad(t *testing.T) {
	for _, unstreamed := range []float64{0, 1} {
		row := measured(t, experiment(t, cold.Workload, Setup{Speeds: []float64{1, 0.4}, Rate: 1.5, Unstreamed: unstreamed}), ownRule)[0]
		if row.Served[0] < 2*row.Served[1] || row.Served[1] < cold.Requests/20 {
			t.Errorf("unstreamed %v: served %v", unstreamed, row.Served)
		}
	}
}

func TestAQuietPoolUsesEveryCache(t *testing.T) {
	row := measured(t, experiment(t, cold.Workload, Setup{Speeds: []float64{1, 1, 1, 1}, Rate: 0.05}), ownRule)[0]
	if slices.Min(row.Served) < cold.Requests/5 {
		t.Errorf("served %v", row.Served)
	}
}

// The traffic is several times what two replicas can serve, and a fifth of it is interactive.
func TestAdmissionProtectsTheHigherClass(t *testing.T) {
	flood := workload.Uniform{Requests: 1500, PerSecond: 25, QuestionTokens: 1500, OutputTokens: 100}
	e := experiment(t, flood.Workload, Setup{Speeds: []float64{1, 1}, Rate: 1})
	play := func(classes ...string) Run {
		setup := e.Setup
		setup.Classes = classes
		run, err := e.Traffic[0].Run(t.Context(), setup, ownRule)
		if err != nil || len(run.Observations) != flood.Requests {
			t.Fatalf("%d requests ended (%v)", len(run.Observations), err)
		}
		return run
	}
	summary := func(run Run, class string) result.Summary {
		own := slices.DeleteFunc(slices.Clone(run.Observations), func(o result.Observation) bool { return o.Class != class })
		return result.Summarize(class, own, result.Terms{SLO: result.SLO{TTFT: time.Second, TBT: 100 * time.Millisecond}})
	}

	if open := summary(play(), "standard"); open.Refused > 0 || open.InSLO > 0.2 {
		t.Errorf("with no classes, all should be let in and be late: %+v", open)
	}
	classes := []string{"interactive", "standard", "standard", "batch", "batch"}
	run := play(classes...)
	if chat := summary(run, "interactive"); chat.InSLO < 0.95 {
		t.Errorf("interactive requests should stay in SLO: %+v", chat)
	}
	if batch := summary(run, "batch"); batch.Refused == 0 || batch.InSLO > 0.2 {
		t.Errorf("batch requests should wait or be refused: %+v", batch)
	}
	if !reflect.DeepEqual(run, play(classes...)) {
		t.Error("a second run differs")
	}
}

func TestFindRate(t *testing.T) {
	e := experiment(t, cold.Workload, Setup{Speeds: []float64{1, 1}, Rate: 1})
	if err := e.FindRate(t.Context(), 0.9); err != nil {
		t.Fatal(err)
	}
	best := 0.0
	for _, row := range measured(t, e, baselines...) {
		best = math.Max(best, row.InSLO)
	}
	if best < 0.9 || best > 0.95 {
		t.Errorf("at rate %v the best baseline keeps %.3f", e.Setup.Rate, best)
	}
}

func TestBaselines(t *testing.T) {
	for _, c := range []struct {
		name     string
		pick     func(*choice) int
		replicas []*replica
		cached   int // of 1,000 tokens, on the first
		want     int
	}{
		{"sglang follows a match", sglang, []*replica{{inFlight: 64}, {}}, 301, 0},
		{"sglang ignores a short one", sglang, []*replica{{inFlight: 1}, {}}, 300, 1},
		{"sglang rebalances", sglang, []*replica{{inFlight: 65}, {}}, 900, 1},
		{"dynamo counts prompts in flight", dynamo, []*replica{{promptTokens: 901}, {}}, 900, 1},
		{"lmetric multiplies", lmetric, []*replica{{inFlight: 8}, {}}, 900, 0},
	} {
		ch := newBaseline(Rule{}, nil, 0).choice
		ch.replicas, ch.tokens, ch.candidates = c.replicas, 1000, []router.Candidate{{Cached: c.cached}, {}}
		if got := c.pick(&ch); got != c.want {
			t.Errorf("%s: chose %d", c.name, got)
		}
	}
}
