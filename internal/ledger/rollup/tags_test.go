package rollup_test

import (
	"fmt"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestATagThatIsNewOnEveryCallCrowdsOutNothing(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		const calls = rollup.MaxTagValues + 100
		s, added := ledgertest.Store(t, at), rollup.Tally{}
		for i := range calls {
			added.Add(&meter.Record{Time: ledgertest.Noon, Team: "a", Tags: []meter.Tag{{Key: "call", Value: fmt.Sprint(i)}, {Key: "env", Value: "prod"}}}, rollup.Sums{Requests: 1})
		}
		check(t, s.Reader().Editor("test").Edit(t.Context(), func(tx *sqldb.Tx) error { return added.Write(t.Context(), tx) }))
		requestsBy := func(tag string) map[string]int64 {
			groups, err := s.Reader().Groups(t.Context(), rollup.Grouping{By: []meter.Dimension{meter.DimTag}, Tag: tag})
			check(t, err)
			requests := map[string]int64{}
			for _, g := range groups {
				requests[g.Labels[meter.DimTag]] = g.Requests
			}
			return requests
		}
		if got := requestsBy("env"); len(got) != 1 || got["prod"] != calls {
			t.Errorf("by env: %v", got)
		}
		if got := requestsBy("call"); len(got) != rollup.MaxTagValues+1 || got[rollup.OtherTagValues] != 100 {
			t.Errorf("by call: %d values, and %d other calls", len(got), got[rollup.OtherTagValues])
		}
	})
}
