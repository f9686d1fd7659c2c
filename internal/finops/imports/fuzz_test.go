package imports

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/timeline"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func all[T any](t *testing.T, r *ledger.Reader, timeline timeline.Table[T]) []T {
	values, err := timeline.Between(t.Context(), r.DB(), time.Time{}, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return values
}

// contents is what imports have left in a ledger.
type contents struct {
	lines, weeks, releases int
	records                int
	effective              meter.USD
}

func contentsOf(t *testing.T, r *ledger.Reader) contents {
	lines := all(t, r, fleetdata.BillLines)
	b := contents{lines: len(lines), weeks: len(all(t, r, fleetdata.Weeks)), releases: len(all(t, r, fleetdata.Releases))}
	for _, line := range lines {
		b.effective += line.Effective
		if line.End.Before(line.Start) {
			t.Errorf("a line ends before it starts: %+v", line)
		}
	}
	page, err := r.Records(t.Context(), ledger.Query{Limit: 100})
	if err != nil {
		t.Fatal(err)
	}
	b.records = len(page.Data)
	return b
}

// reachesLedger reads a file with no ledger behind it, which is many times
// quicker than making one. A refusal has to come before the first write.
func reachesLedger(run func(ledger.Editor) (Summary, error)) (reaches bool, refusal error) {
	defer func() { reaches = recover() != nil }() // any other panic comes again with a ledger
	_, refusal = run(ledger.Editor{})
	return false, refusal
}

// FuzzImport checks that a file is either refused for its own fault, or stored as its summary says, and only once.
func FuzzImport(f *testing.F) {
	importers := []Importer{Bill, Facts, Releases, Journal}
	f.Add(uint8(0), "start,end,gpu_hours,usd,purchase,team\n2026-03-01,2026-03-02,24,48.5,spot,a\n2026-03-02,2026-03-03,24,48.5,spot,a\n2026-03-01,2026-04-01,,-3,credit,\n")
	f.Add(uint8(0), "ChargePeriodStart,ChargePeriodEnd,BilledCost,EffectiveCost,BillingCurrency,ChargeCategory,SkuId,ConsumedQuantity,ConsumedUnit,CommitmentDiscountId,CommitmentDiscountStatus,Tags\n"+
		`2026-03-01,2026-03-02,0,90,USD,Usage,p5.48xlarge,2,Hours,c,Used,"{""team"":""a""}"`+"\n2026-03-01,2026-03-02,0,9,USD,Usage,,,,c,Unused,\n2026-03-01,2026-03-02,99,0,USD,Purchase,,,,c,,\n")
	f.Add(uint8(1), "week;team;model;gpu_spend_usd;qualified_tasks\n2026-W10;a;m;1.200,5;7\n9.3.2026;a;m;n/a;1\n")
	f.Add(uint8(2), "team,model,ready_at,live_at\na,m,2026-03-01,2026-03-02 9:30\na,m,3/13/2026,\n")
	f.Add(uint8(3), `{"id":"a","time":"2026-03-01T09:30:00Z","result":"answered","team":"a","task":"t","prompt_tokens":9,"ttft_ms":1.5,"attempts":1,"cost_usd":1,"tags":{"a":"b"}}`+"\n"+
		`{"outcome":{"team":"a","task":"t","time":"2026-03-01T09:31:00Z","score":1}}`+"\n00000000 {torn")
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		run := func(editor ledger.Editor) (Summary, error) {
			files := func(yield func(File, error) bool) { yield(File{"f", strings.NewReader(text)}, nil) }
			return importers[which%4](t.Context(), editor, files, Options{})
		}
		if reaches, refusal := reachesLedger(run); !reaches {
			if !IsBadInput(refusal) {
				t.Fatalf("the file is not blamed for %v", refusal)
			}
			return
		}
		reader := ledgertest.Filled(t)
		var after [2]contents
		for i := range after {
			s, err := run(reader.Editor("fuzz"))
			if err != nil || s.Imported < 0 || s.Skipped < 0 || strings.ContainsAny(fmt.Sprint(s.Text, s.Notes), "\n\x1b") {
				t.Fatalf("the summary is %+v (%v)", s, err)
			}
			after[i] = contentsOf(t, reader)
			if stored := after[i].weeks + after[i].releases + after[i].records; i == 0 && which%4 != 0 && s.Rows < 100 && stored != s.Imported {
				t.Fatalf("%d are stored, but the summary is %+v", stored, s)
			}
		}
		if after[0] != after[1] {
			t.Fatalf("imported once %+v, twice %+v", after[0], after[1])
		}
	})
}
