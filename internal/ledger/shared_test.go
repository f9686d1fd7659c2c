package ledger_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/restate"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

func TestGatewaysAtOnceCountEachRecordOnceAndTailMissesNone(t *testing.T) {
	t.Parallel()
	stores, e := ledgertest.StartTogether(t), ledgertest.BusyWeeks(600)
	var working sync.WaitGroup
	for i, s := range stores {
		working.Go(func() {
			// Each has them all, in batches and an order of its own.
			batches := slices.Collect(slices.Chunk(e.Records, 15+4*i))
			if i == 1 {
				slices.Reverse(batches)
			}
			for j, batch := range batches {
				ledger.Objectives.Put(s.KV(), fmt.Sprint(j%3), slo.Targets{})
				_, err := s.Writer().Store(t.Context(), journal.BatchOf(batch), e.Outcomes[j*len(e.Outcomes)/len(batches):(j+1)*len(e.Outcomes)/len(batches)]...)
				if err == nil && j%10 == 9 {
					err = restate.Run(t.Context(), s.Reader().Editor("test"), restate.Request{Definition: meter.DefaultDefinition}, func(restate.Progress) {})
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	var followed []string
	var cursor string
	ledgertest.Eventually(t, "all have been followed", func() bool {
		page, err := stores[0].Reader().Tail(t.Context(), ledger.Query{Cursor: cursor, Limit: sqldb.MaxPageSize})
		check(t, err)
		followed, cursor = append(followed, ledgertest.IDs(page)...), *page.Next
		return len(followed) >= len(e.Records) || t.Failed()
	})
	working.Wait()
	slices.Sort(followed)
	if !slices.Equal(followed, ledgertest.IDs(ledger.Page{Data: e.Records})) {
		t.Errorf("followed %d records, not each of the %d once", len(followed), len(e.Records))
	}
	e.WantSums(t, stores[2].Reader(), meter.DefaultDefinition, ledgertest.Noon, ledgertest.Noon.AddDate(0, 2, 0))
}

func TestOneGatewayWinsAClaim(t *testing.T) {
	t.Parallel()
	stores := ledgertest.StartTogether(t)
	for _, c := range []ledger.Claim{{Key: "a", State: "raised", Lasts: time.Hour}, {Key: "a", State: "resolved", Lasts: time.Hour}, {Key: "a", State: "raised", Lasts: time.Hour}} {
		var winners atomic.Int32
		var claiming sync.WaitGroup
		for i, s := range stores {
			claiming.Go(func() {
				won, err := s.Claim(t.Context(), ledger.Claim{Key: c.Key, State: c.State, Holder: fmt.Sprint(i), Lasts: c.Lasts})
				if won {
					winners.Add(1)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		claiming.Wait()
		if winners.Load() != 1 {
			t.Errorf("%+v had %d winners", c, winners.Load())
		}
	}
	for i, s := range stores {
		if won, err := s.Claim(t.Context(), ledger.Claim{Key: "lapsed", Holder: fmt.Sprint(i), Lasts: -time.Second}); !won || err != nil {
			t.Errorf("a claim that had run out gave %v, %v", won, err)
		}
	}
}
