package imports

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

// maxMoney keeps every sum of a bill's amounts within a [meter.USD].
const maxMoney = math.MaxInt64 / 2

// bill gathers the rows of one import, in either form.
type bill struct {
	Summary
	BillOptions

	drafts      map[draftKey]*draft
	commitments commitments
	meanings    map[rowText]meaning
	turnover    float64 // the sum of the amounts so far, ignoring their signs

	gpuRows, filtered int
	fees, licences    rowTally
	unmeasured        rowTally            // rows of GPU use with no quantity
	unrecognised      map[string]rowTally // rows that may be for GPUs, by description
	endsADayEarly     bool
}

// rowTally counts rows and their cost, for the summary.
type rowTally struct {
	rows int
	cost meter.USD
}

func (t rowTally) plus(cost meter.USD) rowTally { return rowTally{t.rows + 1, t.cost + cost} }

// draftKey identifies a statement. A plain bill has no billing period, so each of its rows goes by the month in
// which it starts.
type draftKey struct{ source, period, month string }

// Bill imports a FOCUS export or the plain form. Several files are parts of one bill.
func Bill(ctx context.Context, editor ledger.Editor, files Files, options Options) (Summary, error) {
	b := &bill{
		BillOptions: options.Bill, drafts: map[draftKey]*draft{}, commitments: commitments{},
		meanings: map[rowText]meaning{}, unrecognised: map[string]rowTally{},
	}
	err := b.eachRow(files, options.Sheet, func(row *sheet.Row) {
		if row.Layout() == focusLayout {
			b.addFOCUS(row)
		} else {
			b.addPlain(row)
		}
	}, focusLayout, plainLayout)
	if err != nil {
		return b.Summary, err
	}
	b.gpuRows += b.commitments.addDeferred()
	b.Imported += b.gpuRows
	b.noteSkipped()
	if b.Imported == 0 || b.gpuRows == 0 && len(b.unrecognised) > 0 {
		return b.Summary, b.nothingFound()
	}

	var statements []fleetdata.Statement
	for _, d := range b.drafts {
		statements = append(statements, d.finish())
	}
	total := totalOf(statements)
	b.noteTotal(total)
	names := unknownNames{known: options.Known}
	for _, s := range statements {
		for _, line := range s.Lines {
			names.check(line.Team, line.Model)
		}
	}
	names.noteIn(&b.Summary)
	err = fleetdata.ImportBill(ctx, editor, statements, func(change fleetdata.BillChange) string {
		b.noteChange(change)
		return b.conclude("%s of %d, %s GPU hours, $%s effective and $%s billed%s",
			counted(b.gpuRows, "GPU row"), b.Rows, hoursText(total.spend.GPUHours), total.spend.Effective, total.spend.Billed, inPlaceOf(change.Replaced))
	})
	return b.Summary, err
}

// draftFor returns the statement with a key, extended to cover a row's time.
func (b *bill) draftFor(key draftKey, start, end time.Time) *draft {
	d := b.drafts[key]
	if d == nil {
		d = &draft{key: key, from: start, to: end, accounts: map[string]bool{}, lines: map[fleetdata.BillLine]amounts{}}
		b.drafts[key] = d
	}
	if start.Before(d.from) {
		d.from = start
	}
	if end.After(d.to) {
		d.to = end
	}
	return d
}

func (b *bill) dollars(row *sheet.Row, column, currencyColumn string) meter.USD {
	amount := row.Dollars(column, b.rateFor(row, currencyColumn))
	b.turnover += math.Abs(float64(amount))
	if b.turnover > maxMoney {
		row.Refuse(column, "takes the bill's total beyond what the ledger can hold")
	}
	return amount
}

// draft is a statement whose rows are still being read.
type draft struct {
	key      draftKey
	from, to time.Time
	accounts map[string]bool
	lines    map[fleetdata.BillLine]amounts // the keys are lines with no amounts
}

func (d *draft) add(line fleetdata.BillLine, more amounts) { d.lines[line] = d.lines[line].plus(more) }

func (d *draft) finish() fleetdata.Statement {
	s := fleetdata.Statement{
		Source: d.key.source, Period: d.key.period, Month: d.key.month, Accounts: slices.Sorted(maps.Keys(d.accounts)),
		From: d.from, To: d.to, Lines: joinRuns(d.lines),
	}
	s.Spend = totalOf([]fleetdata.Statement{s}).spend.Effective
	return s
}
