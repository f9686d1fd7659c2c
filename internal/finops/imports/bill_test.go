package imports

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/internal/testkit/publicdata"
)

const (
	plainHeader = "start,end,gpu_hours,usd,purchase,provider\n"
	march       = "2026-03-01,2026-04-01,"
	april       = "2026-04-01,2026-05-01,"

	focusHeader = "ChargePeriodStart,ChargePeriodEnd,BillingCurrency,ChargeCategory,ChargeDescription," +
		"ConsumedQuantity,ConsumedUnit,EffectiveCost,BilledCost,CommitmentDiscountId,CommitmentDiscountStatus\n"
	aDay = "2026-03-02T00:00:00Z,2026-03-03T00:00:00Z,USD,"
)

func filesOf(texts ...string) Files {
	return func(yield func(File, error) bool) {
		for i, text := range texts {
			if !yield(File{fmt.Sprintf("part-%d.csv", i+1), strings.NewReader(text)}, nil) {
				return
			}
		}
	}
}

func load(t *testing.T, reader *ledger.Reader, importer Importer, options Options, texts ...string) Summary {
	t.Helper()
	summary, err := importer(t.Context(), reader.Editor("ann"), filesOf(texts...), options)
	ledgertest.Check(t, err)
	return summary
}

// wantBill checks a ledger's bill. Each of want is a kind of line, with its GPU hours, effective cost and billed cost.
func wantBill(t *testing.T, reader *ledger.Reader, want ...string) {
	t.Helper()
	sums := map[string]amounts{}
	for _, line := range billIn(t, reader) {
		kind := string(line.Kind)
		if line.Kind == fleetdata.GPUTime {
			kind = string(line.Purchase)
		}
		sums[kind] = sums[kind].plus(amountsOf(line))
	}
	var got []string
	for kind, sum := range sums {
		got = append(got, fmt.Sprintf("%s %gh $%s $%s", kind, sum.GPUHours, sum.Effective, sum.Billed))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the bill is\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestASecondBillReplacesTheFirstOnlyIfItCorrectsIt(t *testing.T) {
	const first = march + "100,200,spot,aws\n"
	for name, c := range map[string]struct{ second, want string }{
		"the same again":             {first, "spot 100h $200 $200"},
		"a correction":               {march + "90,180,spot,aws\n", "spot 90h $180 $180"},
		"a correction of other rows": {"2026-03-10,2026-03-11,1,3,committed,aws\n", "committed 1h $3 $3"},
		"a withdrawal":               {march + "0,0,spot,aws\n", "spot 0h $0 $0"},
		"the next month":             {april + "10,30,spot,aws\n", "spot 110h $230 $230"},
		"another provider":           {march + "10,30,spot,gcp\n", "spot 110h $230 $230"},
		"a quarter that spans it":    {"2026-01-01,2026-04-01,300,500,spot,aws\n", "spot 300h $500 $500"},
		"February's last week":       {"2026-02-23,2026-03-02,10,30,spot,aws\n", "spot 110h $230 $230"},
	} {
		t.Run(name, func(t *testing.T) {
			reader := ledgertest.Filled(t)
			load(t, reader, Bill, Options{}, plainHeader+first)
			load(t, reader, Bill, Options{}, plainHeader+c.second)
			wantBill(t, reader, c.want)
		})
	}
}

func TestCorrectingOneMonthOfABillKeepsTheOther(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, Bill, Options{}, plainHeader+march+"100,200,spot,\n"+april+"10,30,spot,\n")
	summary := load(t, reader, Bill, Options{}, plainHeader+march+"50,100,spot,\n")
	wantBill(t, reader, "spot 60h $130 $130")
	if want := "in place of $200 imported before"; !strings.Contains(summary.Text, want) {
		t.Errorf("the summary %q does not say %q", summary.Text, want)
	}
}

func TestThePartsOfOneImportAddUpAndSoDoEqualRows(t *testing.T) {
	const row = march + "100,200,spot,\n"
	reader := ledgertest.Filled(t)
	load(t, reader, Bill, Options{}, plainHeader+row+row+"Total,,200,400,,\n", plainHeader+row)
	wantBill(t, reader, "spot 300h $600 $600")
}

func TestCreditsAndTaxAreNotGPUSpend(t *testing.T) {
	reader := ledgertest.Filled(t)
	summary := load(t, reader, Bill, Options{}, plainHeader+
		march+`800000,"$1,600,000.00",committed,`+"\n"+march+"400000,1320000,on-demand,\n"+march+",(5000),credit,\n"+march+",700,tax,\n")
	wantBill(t, reader, "committed 800000h $1600000 $1600000", "credit 0h $-5000 $-5000", "on-demand 400000h $1320000 $1320000", "tax 0h $700 $700")
	if want := "1200000 GPU hours, $2920000 effective"; !strings.Contains(summary.Text, want) {
		t.Errorf("the summary %q does not say %q", summary.Text, want)
	}
}

func TestABadRowInAnyPartLeavesTheLedgerAsItWas(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, Bill, Options{}, plainHeader+march+"100,200,spot,\n")
	for want, part := range map[string]string{
		"is not a number":    plainHeader + april + "1,=A1*2,spot,\n",
		"is not after start": plainHeader + "2026-04-01,2026-04-01,1,2,spot,\n",
		"is not USD":         "start,end,gpu_hours,usd,purchase,currency\n" + april + "1,2,spot,EUR\n",
		"is not a refund":    plainHeader + april + "-1,2,spot,\n",
	} {
		_, err := Bill(t.Context(), reader.Editor("ann"), filesOf(plainHeader+march+"1,1,spot,\n", part), Options{})
		if !IsBadInput(err) || !strings.Contains(err.Error(), "part-2.csv: row 2") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal of the second part's row that says %q", err, want)
		}
		wantBill(t, reader, "spot 100h $200 $200")
	}
}

func TestAnotherCurrencyIsConvertedExactlyAndRoundedOnce(t *testing.T) {
	options, err := ParseBillOptions(url.Values{"rate": {"eur=1.08"}})
	ledgertest.Check(t, err)
	reader := ledgertest.Filled(t)
	load(t, reader, Bill, Options{Bill: options}, "start,end,gpu_hours,usd,purchase,currency\n"+
		march+"1,98765432.10,committed,EUR\n"+ // × 1.08 is 106,666,666.668
		march+"1,0.000000007,spot,EUR\n"+ // × 1.08 is 0.00000000756, which rounds up
		march+"1,5,on-demand,USD\n")
	wantBill(t, reader, "committed 1h $106666666.668 $106666666.668", "on-demand 1h $5 $5", "spot 1h $0.000000008 $0.000000008")
}

func TestAPlainBillsDatesAreInTheConfiguredZoneAndAFOCUSBillsInUTC(t *testing.T) {
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	ledgertest.Check(t, err)
	for text, want := range map[string]string{
		plainHeader + march + "1,2,spot,\n": "2026-02-28T15:00:00Z",
		focusHeader + "2026-03-01 00:00:00,2026-03-02 00:00:00,USD,Usage,p5.48xlarge,1,Hours,2,2,,\n": "2026-03-01T00:00:00Z",
	} {
		reader := ledgertest.Filled(t)
		load(t, reader, Bill, Options{Sheet: sheet.Options{Zone: tokyo}}, text)
		if got := billIn(t, reader)[0].Start.UTC().Format(time.RFC3339); got != want {
			t.Errorf("the line starts at %s, want %s, from\n%s", got, want, text)
		}
	}
}

func TestAFOCUSBillCountsEachGPUHourOnce(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, Bill, Options{}, focusHeader+
		aDay+"Usage,On Demand Linux p5.48xlarge Instance Hour,2,Hours,100,110,,\n"+ // eight GPUs
		aDay+"Usage,On Demand Linux g5.xlarge Instance Hour,90,Minutes,3,3,,\n"+ // one GPU
		aDay+"Usage,EMR management fee for p5.48xlarge,2,Hours,7,7,,\n"+ // repeats the first row's hours
		aDay+"Usage,On Demand Linux m5.large Instance Hour,24,Hours,50,50,,\n") // no GPU
	wantBill(t, reader, "on-demand 17.5h $110 $120")
}

func TestASavingsPlanCountsByTheShareOfItThatWentOnGPUs(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, Bill, Options{}, focusHeader+
		aDay+"Purchase,Savings plan,,,0,120,plan,\n"+
		aDay+"Usage,Savings plan,,,40,0,plan,Unused\n"+
		aDay+"Usage,p5.48xlarge,2,Hours,60,0,plan,Used\n"+
		aDay+"Usage,m5.large,200,Hours,20,0,plan,Used\n")
	// GPUs had $60 of the $80 that was used, so three quarters of the purchase ($90) and of the
	// unused part ($30) are theirs. At $60 for 16 GPU hours, $30 would have bought 8.
	wantBill(t, reader, "committed 16h $60 $90", "unused 8h $30 $0")
}

func TestARealCloudBill(t *testing.T) {
	text, err := io.ReadAll(publicdata.Open(t, "focus/sample.csv"))
	ledgertest.Check(t, err)
	reader := ledgertest.Filled(t)
	for range 2 {
		load(t, reader, Bill, Options{}, string(text))
		// Of its 1,000 rows, ten are for g3.4xlarge and g5.4xlarge, which have one GPU each, and one is a credit.
		wantBill(t, reader, "credit 0h $-3 $-2.6137", "on-demand 7.969723h $13 $12.126483324")
	}
}

func billIn(t *testing.T, reader *ledger.Reader) []fleetdata.BillLine {
	t.Helper()
	lines, err := fleetdata.BillLines.Between(t.Context(), reader.DB(), time.Time{}, time.Time{})
	ledgertest.Check(t, err)
	return lines
}
