package report

import (
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/diagnose"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

func TestAMissGetsTheRemedyThatWouldSpareItNow(t *testing.T) {
	learned := time.Date(2026, 3, 10, 9, 55, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		mode    config.StandardizeMode
		state   cache.LineState
		cause   diagnose.Cause
		holdout string
		later   time.Duration
		want    remedy
	}{
		"before its rule":             {mode: config.StandardizeAuto, state: cache.On, cause: diagnose.Volatile, later: -time.Hour, want: alreadyMoved},
		"as its rule takes effect":    {mode: config.StandardizeAuto, state: cache.On, cause: diagnose.Volatile, later: 5 * time.Minute, want: alreadyMoved},
		"in spite of its rule":        {mode: config.StandardizeAuto, state: cache.On, cause: diagnose.Volatile, later: 2 * time.Hour, want: beyondItsRule},
		"in the holdout":              {mode: config.StandardizeAuto, state: cache.Suggested, cause: diagnose.Volatile, holdout: "true", want: heldOut},
		"evicted, in the holdout":     {mode: config.StandardizeAuto, cause: diagnose.Evicted, holdout: "true", want: byCause},
		"with a rule that is off":     {mode: config.StandardizeAuto, state: cache.Off, cause: diagnose.Volatile, want: switchRuleOn},
		"where learned rules are not": {mode: config.StandardizeSafe, state: cache.On, cause: diagnose.Volatile, want: addRule},
		"where no rule acts":          {mode: config.StandardizeOff, state: cache.On, cause: diagnose.Volatile, want: standardizeOn},
	} {
		a := adviser{
			lines: map[string]cache.VolatileLine{"clock": {ID: "clock", State: c.state, Since: learned}},
			cfg:   &config.Config{Models: []*config.Model{{Name: "m", Standardize: config.Standardize{Mode: c.mode}}}},
		}
		miss := rollup.Group{Start: learned.Add(c.later), Sums: rollup.Sums{LostTokens: 1000}}
		miss.Labels = meter.Labels{meter.DimModel: "m", meter.DimCause: string(c.cause), meter.DimHoldout: c.holdout}
		if c.cause == diagnose.Volatile {
			miss.Labels[meter.DimLine] = "clock"
		}
		if got := a.remedyFor(&miss); got != c.want {
			t.Errorf("a miss %s has the remedy %d, want %d", name, got, c.want)
		}
	}
}
