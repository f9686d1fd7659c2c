package imports

import (
	"cmp"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
)

// plainSource is the source of a plain bill that names none.
const plainSource = "plain"

var plainLayout = &sheet.Layout{
	Name: "a plain bill",
	Columns: []sheet.Column{
		{Name: "start", Kind: sheet.Time}, {Name: "end", Kind: sheet.Time},
		{Name: "gpu_hours", Kind: sheet.Number}, {Name: "usd", Kind: sheet.Number}, {Name: "purchase"},
		{Name: "model", Optional: true}, {Name: "team", Optional: true}, {Name: "backend", Optional: true},
		{Name: "gpu_type", Optional: true}, {Name: "currency", Optional: true},
		{Name: "provider", Optional: true}, {Name: "account", Optional: true},
	},
}

// plainPurchases maps the values of the column "purchase", as [sheet.Fold] gives them, to kinds of line.
var plainPurchases = map[string]fleetdata.BillLine{
	"committed":   {Kind: fleetdata.GPUTime, Purchase: fleetdata.Committed},
	"reserved":    {Kind: fleetdata.GPUTime, Purchase: fleetdata.Committed},
	"ondemand":    {Kind: fleetdata.GPUTime, Purchase: fleetdata.OnDemand},
	"spot":        {Kind: fleetdata.GPUTime, Purchase: fleetdata.Spot},
	"preemptible": {Kind: fleetdata.GPUTime, Purchase: fleetdata.Spot},
	"unused":      {Kind: fleetdata.Unused, Purchase: fleetdata.Committed},
	"credit":      {Kind: fleetdata.Credit},
	"tax":         {Kind: fleetdata.Tax},
}

func (b *bill) addPlain(row *sheet.Row) {
	start, end := row.Time("start"), row.Time("end")
	if !end.After(start) {
		row.Refuse("end", "is not after start: end is exclusive, so a row for one day ends on the next")
	}
	b.endsADayEarly = b.endsADayEarly || start.Day() == 1 && end.Hour() == 0 && end.AddDate(0, 0, 1).Day() == 1 && end.Sub(start) > 7*24*time.Hour

	line, known := plainPurchases[sheet.Fold(row.Text("purchase"))]
	if !known {
		row.Refuse("purchase", "is not one of committed, on-demand, spot, unused, credit and tax")
	}
	line.Start, line.End = start.UTC(), end.UTC()
	line.GPUType, line.Backend, line.Model, line.Team = row.Text("gpu_type"), row.Text("backend"), row.Text("model"), row.Text("team")
	if b.readsFOCUSColumns() {
		row.Refuse("purchase", "is in a plain bill, and --only, --map, --gpu and the tag flags go with FOCUS")
	}

	var charge amounts
	if line.Purchase == "" {
		b.Imported++
	} else {
		b.gpuRows++
		charge.GPUHours = row.Number("gpu_hours").InexactFloat64()
	}
	charge.Effective = b.dollars(row, "usd", "currency")
	charge.Billed = charge.Effective
	if charge.GPUHours < 0 && charge.Effective > 0 {
		row.Refuse("gpu_hours", "is negative, but the row is not a refund")
	}

	source := cmp.Or(b.Source, sourceName(row.Text("provider"), row.Text("account")), plainSource)
	b.draftFor(draftKey{source: source, month: start.Format("2006-01")}, line.Start, line.End).add(line, charge)
}

func sourceName(provider, account string) string {
	if provider == "" || account == "" {
		return provider + account
	}
	return provider + " " + account
}
