package exports_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/sluice-gateway/sluice/internal/finops/exports"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

const cent = meter.USD(1e7)

// listPrice is $3.00 for a million uncached tokens, $0.30 for cached ones and $15.00 for output.
var listPrice = &meter.Price{Rates: meter.Rates{Input: 300 * cent, CachedInput: 30 * cent, Output: 1500 * cent}}

func at(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	ledgertest.Check(t, err)
	return parsed
}

// call returns an answer with 800 cached, 200 uncached and 100 output tokens. At
// listPrice those cost $0.00024, $0.0006 and $0.0015, which is $0.00234 in all.
func call(t *testing.T, team, when string) meter.Record {
	r := meter.Record{
		Time: at(t, when), Team: team, Model: "big", Result: meter.Answered,
		Tokens: meter.Tokens{Prompt: 1000, Cached: 800, Output: 100}, CacheSource: meter.Reported,
	}
	r.Charge(listPrice, nil)
	return r
}

func written(t *testing.T, export exports.Export, format sheet.Format, reader *ledger.Reader, req exports.Request) *bytes.Buffer {
	t.Helper()
	if req.Zone == nil {
		req.Zone = time.UTC
	}
	var file bytes.Buffer
	out := format(&file, export.Columns)
	ledgertest.Check(t, export.Write(t.Context(), reader, req, out))
	ledgertest.Check(t, out.Close())
	return &file
}

// rowsOf exports a ledger as CSV. It returns some columns of each row, joined by spaces.
func rowsOf(t *testing.T, export exports.Export, reader *ledger.Reader, req exports.Request, columns string) (rows []string) {
	t.Helper()
	lines, err := csv.NewReader(written(t, export, sheet.CSV, reader, req)).ReadAll()
	ledgertest.Check(t, err)
	for _, line := range lines[1:] {
		var cells []string
		for name := range strings.FieldsSeq(columns) {
			cells = append(cells, line[slices.Index(lines[0], name)])
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return rows
}

func wantRows(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// outputOnly returns a call with only its 100 output tokens, so that it makes one row of $0.0015.
func outputOnly(t *testing.T, when string) meter.Record {
	r := call(t, "a", when)
	r.Tokens = meter.Tokens{Output: 100}
	r.Charge(listPrice, nil)
	return r
}

func TestFOCUSChargesEachTeamForEachKindOfToken(t *testing.T) {
	cancelled := call(t, "a", "2026-03-02T23:59:59Z")
	cancelled.Result = meter.Cancelled // its tokens are charged all the same
	refused := meter.Record{Time: cancelled.Time, Team: "c", Model: "big", Result: meter.Rejected, Cost: meter.Some(meter.Cost{})}
	reader := ledgertest.Filled(t, call(t, "b", "2026-03-02T09:00:00Z"), call(t, "a", "2026-03-02T00:00:00Z"), cancelled, refused)

	const columns = "SubAccountId SkuMeter ConsumedQuantity PricingQuantity BilledCost EffectiveCost ListCost ContractedCost"
	ofB := []string{
		"b cached 800 0.0008 0.00024 0.00024 0.00024 0.00024",
		"b uncached 200 0.0002 0.0006 0.0006 0.0006 0.0006",
		"b output 100 0.0001 0.0015 0.0015 0.0015 0.0015",
	}
	wantRows(t, rowsOf(t, exports.FOCUS, reader, exports.Request{}, columns), append([]string{
		"a cached 1600 0.0016 0.00048 0.00048 0.00048 0.00048",
		"a uncached 400 0.0004 0.0012 0.0012 0.0012 0.0012",
		"a output 200 0.0002 0.003 0.003 0.003 0.003",
	}, ofB...)...)

	var onlyB exports.Request
	onlyB.Only.Team = "b"
	wantRows(t, rowsOf(t, exports.FOCUS, reader, onlyB, columns), ofB...)
}

func TestFOCUSMarksTokensThatHaveNoPrice(t *testing.T) {
	unpriced := meter.Record{Time: at(t, "2026-03-02T09:00:00Z"), Team: "a", Model: "local", Result: meter.Answered, Tokens: meter.Tokens{Output: 7}}
	reader := ledgertest.Filled(t, unpriced, outputOnly(t, "2026-03-02T09:00:00Z"))
	wantRows(t, rowsOf(t, exports.FOCUS, reader, exports.Request{}, "ResourceId ConsumedQuantity BilledCost x_Unpriced"),
		"big 100 0.0015 false", "local 7 0 true")
}

func TestFOCUSDaysAndMonthsFollowTheZone(t *testing.T) {
	for _, c := range []struct{ zone, call, day, month string }{
		{"UTC", "2026-03-31T15:00:00Z", "2026-03-31T00:00:00Z 2026-04-01T00:00:00Z", "2026-03-01T00:00:00Z 2026-04-01T00:00:00Z"},
		// The same instant is the first of April in Tokyo, and a second earlier is still March.
		{"Asia/Tokyo", "2026-03-31T15:00:00Z", "2026-03-31T15:00:00Z 2026-04-01T15:00:00Z", "2026-03-31T15:00:00Z 2026-04-30T15:00:00Z"},
		{"Asia/Tokyo", "2026-03-31T14:59:59Z", "2026-03-30T15:00:00Z 2026-03-31T15:00:00Z", "2026-02-28T15:00:00Z 2026-03-31T15:00:00Z"},
		// India's midnight is in the middle of a UTC hour.
		{"Asia/Kolkata", "2026-03-31T18:40:00Z", "2026-03-31T18:30:00Z 2026-04-01T18:30:00Z", "2026-03-31T18:30:00Z 2026-04-30T18:30:00Z"},
		// The clocks go forward in New York, so the day has 23 hours.
		{"America/New_York", "2026-03-08T12:00:00Z", "2026-03-08T05:00:00Z 2026-03-09T04:00:00Z", "2026-03-01T05:00:00Z 2026-04-01T04:00:00Z"},
	} {
		zone, err := time.LoadLocation(c.zone)
		ledgertest.Check(t, err)
		reader := ledgertest.Filled(t, outputOnly(t, c.call))
		got := rowsOf(t, exports.FOCUS, reader, exports.Request{Zone: zone}, "ChargePeriodStart ChargePeriodEnd BillingPeriodStart BillingPeriodEnd BilledCost")
		wantRows(t, got, c.day+" "+c.month+" 0.0015")
	}
}

func TestTwoExportsThatMeetInsideADayChargeEachCallOnce(t *testing.T) {
	const cut = "2026-03-02T12:10:00Z"
	reader := ledgertest.Filled(t, outputOnly(t, "2026-03-02T12:09:59Z"), outputOnly(t, cut), outputOnly(t, "2026-03-02T20:00:00Z"))
	before, after := exports.Request{To: at(t, cut)}, exports.Request{From: at(t, cut)}

	const columns = "ChargePeriodStart ChargePeriodEnd BilledCost"
	wantRows(t, rowsOf(t, exports.FOCUS, reader, before, columns), "2026-03-02T00:00:00Z "+cut+" 0.0015")
	wantRows(t, rowsOf(t, exports.FOCUS, reader, after, columns), cut+" 2026-03-03T00:00:00Z 0.003")
	wantRows(t, rowsOf(t, exports.Records, reader, before, "id"), "0")
	wantRows(t, rowsOf(t, exports.Records, reader, after, "id"), "2", "1")
}

func TestExportsShowLateAndRestatedRecordsOnTheirOwnDay(t *testing.T) {
	reader := ledgertest.Filled(t, outputOnly(t, "2026-03-31T10:00:00Z"), outputOnly(t, "2026-04-02T10:00:00Z"))
	charges := func() []string {
		return rowsOf(t, exports.FOCUS, reader, exports.Request{}, "ChargePeriodStart BilledCost")
	}

	ledgertest.AddLate(t, reader, "late", outputOnly(t, "2026-03-31T11:00:00Z"))
	wantRows(t, charges(), "2026-03-31T00:00:00Z 0.003", "2026-04-02T00:00:00Z 0.0015")

	ledgertest.Reprice(t, reader, meter.Prices{"big": {Rates: meter.Rates{Output: 1000 * cent}}})
	wantRows(t, charges(), "2026-03-31T00:00:00Z 0.002", "2026-04-02T00:00:00Z 0.001")
	wantRows(t, rowsOf(t, exports.Records, reader, exports.Request{}, "id price_output cost_usd"), "1 10 0.001", "late 10 0.001", "0 10 0.001")
}

func TestRecordsThatShareAnInstantAreEachExportedOnce(t *testing.T) {
	const count = 2500 // several pages
	reader := ledgertest.Filled(t, slices.Repeat([]meter.Record{call(t, "a", "2026-03-02T09:00:00Z")}, count)...)
	ids := rowsOf(t, exports.Records, reader, exports.Request{}, "id")
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(ids)))); len(ids) != count || distinct != count {
		t.Errorf("got %d rows with %d different ids, want %d of each", len(ids), distinct, count)
	}
}

func TestARecordWithNoPriceHasNoCostAndNotAnothersPrice(t *testing.T) {
	unpriced := meter.Record{Time: at(t, "2026-03-02T08:00:00Z"), Team: "b", Model: "local", Result: meter.Answered, Tokens: meter.Tokens{Output: 7}}
	reader := ledgertest.Filled(t, unpriced, call(t, "a", "2026-03-02T09:00:00Z"))
	wantRows(t, rowsOf(t, exports.Records, reader, exports.Request{}, "price_output cost_usd team"), "15 0.00234 a", "  b")
}

func TestMoneyKeepsEveryDigitInBothFormats(t *testing.T) {
	r := outputOnly(t, "2026-03-02T09:00:00Z")
	r.Cost.Value.Output = 123_456_789_123_456_789 // more digits than a float64 holds
	reader := ledgertest.Filled(t, r)
	for column, export := range map[string]exports.Export{"BilledCost": exports.FOCUS, "cost_usd": exports.Records} {
		for name, format := range map[string]sheet.Format{"CSV": sheet.CSV, "Parquet": sheet.Parquet} {
			layout := &sheet.Layout{Columns: []sheet.Column{{Name: column, Kind: sheet.Number}}}
			var got []string
			for row, err := range sheet.Rows(written(t, export, format, reader, exports.Request{}), sheet.Options{}, layout) {
				ledgertest.Check(t, err)
				got = append(got, row.Text(column))
			}
			if want := []string{"123456789.123456789"}; !slices.Equal(got, want) {
				t.Errorf("%s in %s is %v, want %v", column, name, got, want)
			}
		}
	}
}

func TestTextIsNeverAFormulaAndANegativeNumberStaysANumber(t *testing.T) {
	r := outputOnly(t, "2026-03-02T09:00:00Z")
	r.Team, r.Model, r.User, r.Task, r.Key = "=1+1", "@SUM(A1)", "+cmd", "-2", "\t=A1"
	r.Cost.Value.Saved = -cent // a cache write can cost more than it saves
	reader := ledgertest.Filled(t, r)
	wantRows(t, rowsOf(t, exports.Records, reader, exports.Request{}, "team model user task key saved_usd"), `'=1+1 '@SUM(A1) '+cmd '-2 \t=A1 -0.01`)
	wantRows(t, rowsOf(t, exports.FOCUS, reader, exports.Request{}, "SubAccountId SkuId ChargeDescription"), "'=1+1 '@SUM(A1)/output '@SUM(A1) output tokens")
}

func TestRecordsAreExportedWithTheirGPUCostOrNotAtAll(t *testing.T) {
	reader := ledgertest.Filled(t, call(t, "a", "2026-03-02T09:00:00Z"))
	req := exports.Request{Complete: func(_ context.Context, records []meter.Record) error {
		records[0].GPUCost = meter.Some(5 * cent)
		return nil
	}}
	wantRows(t, rowsOf(t, exports.Records, reader, req, "cost_usd gpu_cost_usd"), "0.00234 0.05")

	failure := errors.New("the bill can't be read")
	req.Complete = func(context.Context, []meter.Record) error { return failure }
	if err := exports.Records.Write(t.Context(), reader, req, sheet.CSV(io.Discard, exports.Records.Columns)); !errors.Is(err, failure) {
		t.Errorf("the export ended with %v, want %v", err, failure)
	}
}
